package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// benchmarkDrop times the drop command at two sizes. Each run drops the tables of a new snapshot.
func (b *bench) benchmarkDrop() error {
	if err := b.timeDrop(mediumDatabase, *largeDocumentCount/10); err != nil {
		return err
	}
	return b.timeDrop(largeDatabase, *largeDocumentCount)
}

func (b *bench) timeDrop(database string, documentCount int) error {
	if err := b.resizeOrders(database, documentCount); err != nil {
		return err
	}
	warehouseDirectory := b.getTempPath("drop-" + database)
	var snapshotErr error
	return b.comparePrograms(fmt.Sprintf("Dropping the tables of %d documents", documentCount), documentCount, program{
		name: "kyma-connect drop",
		newCommand: func(int) *exec.Cmd {
			snapshotErr = b.runReplicator(database, warehouseDirectory)
			return b.newCommand(binaryPath, "drop", "--warehouse", warehouseDirectory, database+".orders")
		},
		afterRun: func(int) error {
			entries, err := os.ReadDir(filepath.Join(warehouseDirectory, database))
			if len(entries) > 0 {
				err = fmt.Errorf("expected no table directory, got %d", len(entries))
			}
			return errors.Join(snapshotErr, err)
		},
	})
}
