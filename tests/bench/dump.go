package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// benchmarkDumps compares the load time of each dump format with a snapshot of the same documents.
func (b *bench) benchmarkDumps() error {
	if err := b.resizeOrders(largeDatabase, *largeDocumentCount); err != nil {
		return err
	}
	snapshot := b.newDefaultReplicator(largeDatabase, "insert", *largeDocumentCount)
	snapshot.name = "live snapshot"
	programs := []program{snapshot}
	for i, dumpFormat := range []struct {
		name string
		tool []string
	}{
		{"mongodump directory", []string{"mongodump", "--out"}},
		{"mongodump --gzip", []string{"mongodump", "--gzip", "--out"}},
		{"mongodump --archive", []string{"mongodump", "--archive"}},
		{"mongoexport", []string{"mongoexport", "--collection=orders", "--out"}},
	} {
		directory := b.getTempPath("dump", i)
		if err := os.Mkdir(directory, 0o700); err != nil {
			return err
		}
		path := filepath.Join(directory, largeDatabase+".orders.data")
		args := slices.Clone(dumpFormat.tool[1:])
		args[len(args)-1] += "=" + path
		args = append(args, "--quiet", "--uri", b.server.URL(largeDatabase))
		if _, err := runForOutput(b.newCommand(dumpFormat.tool[0], args...)); err != nil {
			return fmt.Errorf("%s: %w", dumpFormat.name, err)
		}
		warehouseDirectory := b.getTempPath("loaded")
		programs = append(programs, program{
			name: dumpFormat.name,
			newCommand: func(int) *exec.Cmd {
				return appendEnv(b.newKymaCommand(largeDatabase, warehouseDirectory, "run", "config/dump.yaml"),
					"DUMP="+path)
			},
			afterRun: func(int) error {
				return errors.Join(b.checkTypedRowCount(warehouseDirectory, largeDatabase, "insert",
					*largeDocumentCount), os.RemoveAll(warehouseDirectory))
			},
		})
	}
	return b.comparePrograms(fmt.Sprintf("Load of %d documents from files", *largeDocumentCount), *largeDocumentCount,
		programs...)
}
