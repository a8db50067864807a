package main

import (
	"errors"
	"fmt"
	"slices"
)

// benchmarkBacklogs times inserts into an empty collection, and then the same number of updates to random documents.
// It compares kyma-connect with the peers that support change streams.
func (b *bench) benchmarkBacklogs() error {
	peers, err := selectPeers()
	if err != nil {
		return err
	}
	peers = slices.DeleteFunc(peers, func(peerTool peer) bool { return !peerTool.supportsStreaming })
	workload := peerWorkload{database: "backlog", collections: []string{"orders"}, op: "insert", rowCount: *eventCount}
	if err := b.createInitialCheckpoints(workload, peers); err != nil {
		return err
	}
	table := newComparisonTable(fmt.Sprintf("Backlogs of %d events, in events per second", workload.rowCount), peers,
		"bare cursor")
	for _, testCase := range []struct {
		title, op, cursor string
		cursorRunCount    int
		write             func(database string, documentCount int) error
	}{
		{"inserts", "insert", "watch", *defaultRunCount, b.resizeOrders},
		{"updates (the cursor has updateLookup)", "update", "watch-lookup", *peerRunCount, b.updateRandomOrders},
	} {
		workload.op = testCase.op
		workload.startPosition, err = b.getCurrentPosition(workload.database)
		if err = errors.Join(err, testCase.write(workload.database, workload.rowCount)); err != nil {
			return err
		}
		cursor := b.newBareCursor("bare cursor", workload.database, testCase.cursor, workload.rowCount,
			workload.startPosition)
		cursor.runCount = testCase.cursorRunCount
		table.runCase(b, testCase.title, workload,
			b.newDefaultReplicator(workload.database, workload.op, workload.rowCount), cursor)
		workload.previousRowCount += workload.rowCount
	}
	if err := table.printFootnotes(); err != nil {
		return err
	}
	printHeader("Resource usage of kyma-connect in those backlogs", costColumns...)
	for _, row := range table.rows {
		fmt.Printf("| %s | %s |\n", row.title, row.kyma.formatCosts())
	}
	return nil
}

// createInitialCheckpoints creates the collection, and runs each program that stores a checkpoint once.
func (b *bench) createInitialCheckpoints(workload peerWorkload, peers []peer) error {
	if err := b.server.Client.Database(workload.database).CreateCollection(b.ctx, workload.collections[0]); err != nil {
		return err
	}
	programs := []program{b.newDefaultReplicator(workload.database, workload.op, 0)}
	for _, peerTool := range peers {
		if peerTool.usesCheckpoint {
			programs = append(programs, b.listPeerPrograms(peerTool, workload)...)
		}
	}
	for i := range programs {
		programs[i].afterRun = nil
	}
	// A peer's error is ignored here, because its timed run fails too and reports it.
	return getFirstError(b.timePrograms(0, programs...)[0])
}
