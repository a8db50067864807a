package main

import (
	"errors"
	"fmt"
)

// benchmarkCDC times snapshots of orders at three sizes, and then backlogs on the largest collection.
func (b *bench) benchmarkCDC() error {
	var footprints []footprint
	for _, size := range []struct {
		database      string
		documentCount int
	}{{"small", 1000}, {mediumDatabase, *largeDocumentCount / 10}, {largeDatabase, *largeDocumentCount}} {
		usage, err := b.timeSnapshot(size.database, size.documentCount)
		if err != nil {
			return err
		}
		footprints = append(footprints, usage)
	}
	printFootprints("Memory and size of those snapshots, with format: bson", footprints)
	if err := b.timeUpdateBacklog(); err != nil {
		return err
	}
	return b.timeInsertBacklog()
}

func (b *bench) timeSnapshot(database string, documentCount int) (footprint, error) {
	if err := b.resizeOrders(database, documentCount); err != nil {
		return footprint{}, err
	}
	references := []program{b.newMongodump(database, documentCount), b.newBareScan(database, documentCount)}
	results := b.timePrograms(documentCount,
		append(references, b.listReplicators(database, "insert", documentCount)...)...)
	if err := getFirstError(results...); err != nil {
		return footprint{}, err
	}
	usage, err := b.measureFootprint("orders", database, b.getReplicaPath(database, "bson", 0), results[2])
	if err != nil {
		return usage, err
	}
	return usage, printResults(fmt.Sprintf("Snapshot of %d documents of %d bytes",
		documentCount, usage.bsonBytes/int64(documentCount)), results)
}

func (b *bench) timeUpdateBacklog() error {
	startPosition, err := b.getCurrentPosition(largeDatabase)
	if err = errors.Join(err, b.updateRandomOrders(largeDatabase, *eventCount)); err != nil {
		return err
	}
	references := []program{
		b.newBareCursor("bare updateLookup cursor", largeDatabase, "watch-lookup", *eventCount, startPosition),
		b.newBareCursor("bare cursor, keys only", largeDatabase, "watch", *eventCount, startPosition),
	}
	return b.comparePrograms(fmt.Sprintf("Backlog of %d updates to random documents", *eventCount), *eventCount,
		append(references, b.listReplicators(largeDatabase, "update", *eventCount)...)...)
}

func (b *bench) timeInsertBacklog() error {
	startPosition, err := b.getCurrentPosition(largeDatabase)
	if err = errors.Join(err, b.resizeOrders(largeDatabase, *largeDocumentCount+*eventCount)); err != nil {
		return err
	}
	references := []program{b.newBareCursor("bare cursor", largeDatabase, "watch", *eventCount, startPosition)}
	return b.comparePrograms(fmt.Sprintf("Backlog of %d inserts", *eventCount), *eventCount,
		append(references, b.listReplicators(largeDatabase, "insert", *largeDocumentCount+*eventCount)...)...)
}
