package main

import (
	"fmt"
	"os/exec"
)

// benchmarkReset times resync --reset-schema beside the first snapshot of the same collection, at two sizes.
func (b *bench) benchmarkReset() error {
	for _, size := range []struct {
		database      string
		documentCount int
	}{{mediumDatabase, *largeDocumentCount / 10}, {largeDatabase, *largeDocumentCount}} {
		if err := b.resizeOrders(size.database, size.documentCount); err != nil {
			return err
		}
		getWarehouse := func(runIndex int) string { return b.getReplicaPath(size.database, "bson", runIndex) }
		reset := program{
			name: "resync --reset-schema",
			newCommand: func(runIndex int) *exec.Cmd {
				return b.newKymaCommand(size.database, getWarehouse(runIndex),
					"resync", "-c", replicateConfig, "--reset-schema")
			},
			afterRun: func(runIndex int) error {
				return b.checkCurrentTable(getWarehouse(runIndex), getOrdersTable(size.database), size.documentCount)
			},
		}
		err := b.comparePrograms(fmt.Sprintf("Snapshot and reset of %d orders", size.documentCount), size.documentCount,
			b.newDefaultReplicator(size.database, "insert", size.documentCount), reset)
		if err != nil {
			return err
		}
	}
	return nil
}
