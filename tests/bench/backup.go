package main

import (
	"errors"
	"fmt"
	"os/exec"
)

// benchmarkBackup times backup and relocate at two sizes, to show how their time and memory scale.
func (b *bench) benchmarkBackup() error {
	if err := b.timeBackups(mediumDatabase, *largeDocumentCount/10); err != nil {
		return err
	}
	return b.timeBackups(largeDatabase, *largeDocumentCount)
}

func (b *bench) timeBackups(database string, documentCount int) error {
	if err := b.resizeOrders(database, documentCount); err != nil {
		return err
	}
	source := b.getTempPath(database)
	if err := b.runReplicator(database, source); err != nil {
		return err
	}
	checkRowCount := func(directory string) error {
		return b.checkCounts(directory, fmt.Sprintf("SELECT count(*) FROM %s.orders", database), documentCount)
	}
	newBackup := func(name string) program {
		return program{
			name: name,
			newCommand: func(runIndex int) *exec.Cmd {
				target := b.getTempPath(database, "backup", runIndex)
				return b.newCommand(binaryPath, "backup", "--warehouse", source, "--to", target)
			},
			afterRun: func(runIndex int) error { return checkRowCount(b.getTempPath(database, "backup", runIndex)) },
		}
	}
	var copyErr error
	relocation := program{
		name: "relocate a copy",
		newCommand: func(runIndex int) *exec.Cmd {
			directory := b.getTempPath(database, "copy", runIndex)
			_, copyErr = runForOutput(b.newCommand("cp", "-a", source, directory))
			return b.newCommand(binaryPath, "relocate", "--warehouse", directory)
		},
		afterRun: func(runIndex int) error {
			return errors.Join(copyErr, checkRowCount(b.getTempPath(database, "copy", runIndex)))
		},
	}
	return b.comparePrograms(fmt.Sprintf("Copying both tables of %d documents", documentCount), documentCount,
		newBackup("backup to an empty directory"), newBackup("backup again, with no change"), relocation)
}
