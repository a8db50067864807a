package verify

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// readPass is one read of a history, optionally of its current-state table, and of its source collections.
type readPass struct {
	*tableCheck
	// keys restricts the pass to a set of composite keys. nil selects all keys.
	keys          map[string]bool
	tracksColumns bool
	addRecord     func(*keyRecord) error

	layout *tableLayout
	// endTime is the cluster time of the source after the last document was read.
	endTime bson.Timestamp

	mu sync.Mutex
	// truncateLSNs maps each namespace to the LSN of its latest truncate record.
	truncateLSNs map[string]string
}

func (r *readPass) recordTruncate(namespace, lsn string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.truncateLSNs[namespace] = max(r.truncateLSNs[namespace], lsn)
}

// planHistoryRead is planRead without the current-state table.
func (c *tableCheck) planHistoryRead(ctx context.Context) (*materializer.ReadPlan, error) {
	plan, err := materializer.PlanHistoryRead(ctx, c.Warehouse, c.table)
	if errors.Is(err, warehouse.ErrNoTable) {
		return nil, nil
	}
	return plan, err
}

// listFiles sets r.layout, and returns the files of both tables of plan, which is nil if the history does not exist.
func (r *readPass) listFiles(plan *materializer.ReadPlan) (files []*tableFile, _ error) {
	if plan == nil {
		r.layout = newTableLayout(&schema.Schema{})
		return nil, nil
	}
	tableSchema, err := plan.History.Schema()
	if err != nil {
		return nil, err
	}
	storedColumns, err := plan.History.ResolveColumns(tableSchema)
	if err != nil {
		return nil, err
	}
	extents, err := plan.History.ListExtents()
	if err != nil {
		return nil, err
	}
	r.layout = newTableLayout(tableSchema)
	columns := newHistoryColumnLayout(tableSchema, storedColumns)
	for _, extentInfo := range extents {
		files = append(files, &tableFile{Extent: extentInfo, table: plan.History, columns: columns})
	}
	if plan.Current != nil {
		files = append(files, r.listCurrentFiles(plan, files)...)
	}
	return files, nil
}

func (r *readPass) readTableAndSource(ctx context.Context, plan *materializer.ReadPlan) error {
	files, err := r.listFiles(plan)
	if err != nil {
		return err
	}
	// The cluster time is read after the table is loaded, so the source is at least as recent as every row.
	server, err := r.Client.GetServerInfo(ctx)
	if err != nil {
		return err
	}
	r.truncateLSNs = map[string]string{}
	readers, readersCtx := errgroup.WithContext(ctx)
	readers.Go(func() error { return r.readFiles(readersCtx, files) })
	readers.Go(func() error { return r.readSource(readersCtx, server) })
	if err := readers.Wait(); err != nil {
		return err
	}
	server, err = r.Client.GetServerInfo(ctx)
	r.endTime = server.OperationTime
	return err
}

func (r *readPass) readFiles(ctx context.Context, files []*tableFile) error {
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(getWorkerCount())
	for _, file := range files {
		readers.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			switch err := r.readFile(file); {
			case err == nil:
				return nil
			case file.table.IsCurrentState():
				return fmt.Errorf("cannot read the file %s of the current-state table: %w. %s",
					file.Location, err, formatRebuildRemedy(file.table))
			default:
				return fmt.Errorf("cannot read the extent %s: %w", file.Location, err)
			}
		})
	}
	return readers.Wait()
}

func (r *readPass) readSource(ctx context.Context, server client.ServerInfo) error {
	readDocuments := r.scanCollections
	if r.keys != nil {
		readDocuments = r.lookUpKeys
	}
	if server.IsStandalone() {
		return readDocuments(ctx)
	}
	if len(r.collections) == 0 {
		return r.Client.ReadAfterClusterTime(ctx, server.OperationTime, readDocuments)
	}
	probeCollection := r.Client.Database(r.collections[0].Database).Collection(r.collections[0].Name)
	return r.Client.ReadCollectionAfter(ctx, probeCollection, server.OperationTime, readDocuments)
}

func getWorkerCount() int { return min(runtime.GOMAXPROCS(0), 8) }

// readKeys reads keys from the table and the source. It returns the state of each key, and the source's cluster time
// after the read. If tracksColumns is true, it reads the current-state table too.
func (c *tableCheck) readKeys(
	ctx context.Context, keys []string, tracksColumns bool,
) (states map[string]*keyState, endTime bson.Timestamp, err error) {
	var mu sync.Mutex
	pass := &readPass{tableCheck: c, keys: make(map[string]bool, len(keys)), tracksColumns: tracksColumns}
	pass.addRecord = func(record *keyRecord) error {
		mu.Lock()
		defer mu.Unlock()
		states[string(record.key)].addRecord(record.kind, string(record.lsn), record.rowDigest)
		return nil
	}
	err = retryRead(ctx, func() error {
		states = make(map[string]*keyState, len(keys))
		for _, key := range keys {
			pass.keys[key] = true
			states[key] = &keyState{}
		}
		planRead := c.planHistoryRead
		if tracksColumns {
			planRead = c.planRead
		}
		plan, err := planRead(ctx)
		if err != nil {
			return err
		}
		return pass.readTableAndSource(ctx, plan)
	})
	for key, state := range states {
		state.applyTruncate(pass.truncateLSNs[parseNamespace(key)])
	}
	return states, pass.endTime, err
}
