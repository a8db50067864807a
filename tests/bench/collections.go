package main

import (
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

var manyCollectionCount = flag.Int("collections", 3000,
	"collections in the second case of the collections section; the first has a tenth")

const (
	collectionsDatabase    = "many"
	documentsPerCollection = 10
)

// collectionCosts is the result of one number of collections.
type collectionCosts struct {
	snapshot result
	// These are for one insert in each collection. The times start at the last insert.
	insertCPU, historyTime, currentTime time.Duration
	peakBytes                           int64
}

// benchmarkCollections compares the cost of -collections small collections with that of a tenth as many.
func (b *bench) benchmarkCollections() error {
	server, err := mongod.StartReplicaSet("collections")
	if err != nil {
		return err
	}
	defer server.Stop()
	b.useServer(server)
	printHeader(fmt.Sprintf("Collections of %d documents, and then one insert in each", documentsPerCollection),
		"snapshot, s", "CPU, s", "ratio", "CPU of the inserts, s", "ratio", "until the histories have them, s",
		"until both tables have them, s", "peak MB")
	var reference collectionCosts
	for i, collectionCount := range []int{max(1, *manyCollectionCount/10), *manyCollectionCount} {
		costs, err := b.measureCollections(collectionCount)
		if err != nil {
			return fmt.Errorf("%d collections: %w", collectionCount, err)
		}
		if i == 0 {
			reference = costs
		}
		fmt.Printf("| %d | %.2f | %.2f | %s | %.2f | %s | %.2f | %.2f | %d |\n", collectionCount,
			costs.snapshot.wallTime.Seconds(), costs.snapshot.clientCPU.Seconds(),
			formatQuotient(costs.snapshot.clientCPU, reference.snapshot.clientCPU),
			costs.insertCPU.Seconds(), formatQuotient(costs.insertCPU, reference.insertCPU),
			costs.historyTime.Seconds(), costs.currentTime.Seconds(), costs.peakBytes/1e6)
	}
	return nil
}

func formatCollectionName(index int) string { return fmt.Sprintf("orders%04d", index) }

// loadCollections inserts the orders from firstNumber up to, but not including, endNumber into each collection.
func (b *bench) loadCollections(database string, collectionCount, firstNumber, endNumber int) error {
	var loaders errgroup.Group
	loaders.SetLimit(32)
	for index := range collectionCount {
		collection := b.server.Client.Database(database).Collection(formatCollectionName(index))
		loaders.Go(func() error { return shop.Load(b.ctx, collection, firstNumber, endNumber) })
	}
	return loaders.Wait()
}

func (b *bench) measureCollections(collectionCount int) (costs collectionCosts, _ error) {
	database := fmt.Sprint(collectionsDatabase, collectionCount)
	err := errors.Join(b.loadCollections(database, collectionCount, 0, documentsPerCollection), b.flushServer())
	if err != nil {
		return costs, err
	}
	var tables []string
	for index := range collectionCount {
		tables = append(tables, database+"."+formatCollectionName(index))
	}
	warehousePrefix := database + "-"
	costs.snapshot = b.timePrograms(collectionCount, b.newURLReplicator("kyma-connect", b.server.URL(database),
		warehousePrefix, b.newRowCheck("insert", documentsPerCollection, tables...)))[0]
	if costs.snapshot.err != nil {
		return costs, costs.snapshot.err
	}
	err = b.measureInserts(database, b.getTempPath(warehousePrefix, 0), collectionCount, &costs)
	return costs, errors.Join(err, b.server.Client.Database(database).Drop(b.ctx))
}

// measureInserts inserts one document into each collection twice, and measures the second time. The first time also
// starts the pipeline and loads its tables.
func (b *bench) measureInserts(database, warehouseDirectory string, collectionCount int, costs *collectionCosts) error {
	pipeline, err := b.startPipeline(database, warehouseDirectory)
	if err != nil {
		return err
	}
	defer pipeline.stop()
	commits, err := openCommitLog(warehouseDirectory)
	if err != nil {
		return err
	}
	defer commits.catalog.Close()
	counter := tableRowCounter{catalog: commits.catalog, rowCounts: map[string]int{}}
	for number := documentsPerCollection; number < documentsPerCollection+2; number++ {
		initialCPU := pipeline.getCPUTime()
		if err := b.loadCollections(database, collectionCount, number, number+1); err != nil {
			return err
		}
		startTime := time.Now()
		waitForTables := func(isHistory bool, rowCountEach int) (time.Duration, error) {
			err := pipeline.waitUntil(100*time.Millisecond, func() error {
				rowCount, err := counter.countRows(b, isHistory)
				return errors.Join(err, checkRowCount(rowCount, collectionCount*rowCountEach))
			})
			return time.Since(startTime), err
		}
		// A history also has the truncate record of its snapshot.
		if costs.historyTime, err = waitForTables(true, number+2); err != nil {
			return err
		}
		if costs.currentTime, err = waitForTables(false, number+1); err != nil {
			return err
		}
		costs.insertCPU = pipeline.getCPUTime() - initialCPU
	}
	costs.peakBytes = max(costs.snapshot.peakBytes, pipeline.readPeakBytes())
	return nil
}

// tableRowCounter counts the committed rows of all tables in a catalog, and reads each metadata file once.
type tableRowCounter struct {
	catalog *sql.DB
	// rowCounts has the row count of each metadata file, by location.
	rowCounts map[string]int
}

// countRows returns the total row count of the histories or, if isHistory is false, of the current-state tables.
func (c tableRowCounter) countRows(b *bench, isHistory bool) (totalCount int, _ error) {
	rows, err := c.catalog.QueryContext(b.ctx,
		`SELECT metadata_location FROM iceberg_tables WHERE (table_name GLOB '*__changes') = ?`, isHistory)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for rows.Next() {
		var location string
		if err := rows.Scan(&location); err != nil {
			return 0, err
		}
		if _, isKnown := c.rowCounts[location]; !isKnown {
			metadata, err := readTableMetadata(location)
			if err != nil {
				return 0, err
			}
			c.rowCounts[location] = metadata.getCurrentSnapshot().getSummaryValue("total-records")
		}
		totalCount += c.rowCounts[location]
	}
	return totalCount, rows.Err()
}
