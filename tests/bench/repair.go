package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// benchmarkRepair measures the commands that check and repair a history that has lost one data file.
func (b *bench) benchmarkRepair() error {
	printHeader("A history that has lost one data file", "seconds", "peak MB")
	return errors.Join(
		b.measureRepair(mediumDatabase, *largeDocumentCount/10), b.measureRepair(largeDatabase, *largeDocumentCount))
}

func (b *bench) measureRepair(database string, documentCount int) error {
	warehouseDirectory := b.getTempPath(database)
	if err := b.resizeOrders(database, documentCount); err != nil {
		return err
	}
	if err := b.runReplicator(database, warehouseDirectory); err != nil {
		return err
	}
	lostPath, err := b.findExtentPath(warehouseDirectory, database)
	if err == nil {
		err = os.Remove(lostPath)
	}
	if err != nil {
		return err
	}
	for _, command := range []struct {
		name, expectedOutput string
		args                 []string
	}{
		{"status", filepath.Base(lostPath), []string{"status", "-c", replicateConfig}},
		{"resync --dry-run", "Would repair", []string{"resync", "-c", replicateConfig, "--dry-run"}},
		{"resync", "Repaired", []string{"resync", "-c", replicateConfig}},
	} {
		usage, err := b.measureCommand(b.newKymaCommand(database, warehouseDirectory, command.args...), 0)
		if err != nil {
			return err
		}
		if !strings.Contains(usage.stdout, command.expectedOutput) {
			return fmt.Errorf("%s: expected %q in %q", command.name, command.expectedOutput, usage.stdout)
		}
		fmt.Printf("| %s, %d rows | %.2f | %d |\n",
			command.name, documentCount, usage.wallTime.Seconds(), usage.peakBytes/1e6)
	}
	return b.verifyOrders(database, warehouseDirectory)
}

// findExtentPath returns the path of a live extent of the table orders.
func (b *bench) findExtentPath(warehouseDirectory, database string) (string, error) {
	store, err := warehouse.Open(warehouseDirectory)
	if err != nil {
		return "", err
	}
	defer store.Close()
	version, err := store.NewHead(b.ctx, warehouse.TableName{Schema: database, Table: "orders"}).GetVersion(false)
	if err != nil {
		return "", err
	}
	return objectstore.ParseLocalPath(version.LiveExtents[0].Location)
}
