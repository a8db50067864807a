package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/aging"
)

const (
	rowsPerCommit = 15
	// timedCommitCount is large enough to include several compactions.
	timedCommitCount = 64
)

// benchmarkMaintenance compares a table that received -events rows in small commits with one that was bulk loaded.
func (b *bench) benchmarkMaintenance() error {
	bulkDirectory := b.getTempPath("fresh")
	agedDirectory := b.getTempPath("aged")
	err := errors.Join(
		aging.Fill(b.ctx, bulkDirectory, maintenance.Policy{}, *eventCount, aging.BacklogCommitRows, nil),
		aging.Fill(b.ctx, agedDirectory, maintenance.Policy{}, *eventCount, rowsPerCommit, nil))
	if err != nil {
		return err
	}
	agedName := fmt.Sprintf("after %d commits", *eventCount/rowsPerCommit)
	err = b.comparePrograms(fmt.Sprintf("A grouped query on %d rows", *eventCount), *eventCount,
		b.newGroupedQuery("fresh", bulkDirectory),
		b.newGroupedQuery(agedName, agedDirectory))
	if err != nil {
		return err
	}
	fmt.Printf("\n### Commits of %d rows\n\n| | extents before | ms each, with maintenance |\n|---|--:|--:|\n",
		rowsPerCommit)
	if err := errors.Join(b.timeCommits("fresh", bulkDirectory), b.timeCommits(agedName, agedDirectory)); err != nil {
		return err
	}
	return b.comparePrograms("Start, commit one row, and exit", 1, b.newSingleRowRun("fresh", bulkDirectory),
		b.newSingleRowRun(agedName, agedDirectory))
}

func (b *bench) newGroupedQuery(name, directory string) program {
	sql := fmt.Sprintf("SELECT CASE WHEN sum(n) = %d THEN max(total) ELSE error('wrong count') END "+
		"FROM (SELECT status, count(*) AS n, sum(total) AS total FROM shop.orders GROUP BY ALL)", *eventCount)
	return program{
		name: name, newCommand: func(int) *exec.Cmd {
			return b.newCommand(binaryPath, "query", "--warehouse", directory, sql)
		},
	}
}

func (b *bench) timeCommits(name, directory string) error {
	tableWriter, err := aging.Start(directory, maintenance.Policy{})
	if err != nil {
		return err
	}
	var version *warehouse.Version
	version, err = tableWriter.Warehouse.NewHead(b.ctx, aging.Table).GetVersion(false)
	start := time.Now()
	for i := 0; i < timedCommitCount && err == nil; i++ {
		batches, buildErr := aging.BuildOrderBatches(*eventCount+i*rowsPerCommit, rowsPerCommit)
		err = errors.Join(buildErr, tableWriter.Write(b.ctx, batches))
	}
	if err == nil {
		fmt.Printf("| %s | %d | %.1f |\n",
			name, len(version.LiveExtents), time.Since(start).Seconds()*1000/timedCommitCount)
	}
	return errors.Join(err, tableWriter.End(b.ctx))
}

func (b *bench) newSingleRowRun(name, directory string) program {
	config := directory + ".yaml"
	configYAML := fmt.Sprintf("http: {enabled: false}\ninput: {stdin: {}}\n"+
		"output: {kyma_extent: {warehouse: %q, table: shop.orders}}\n", directory)
	writeErr := os.WriteFile(config, []byte(configYAML), 0o600)
	return program{
		name: name,
		newCommand: func(runIndex int) *exec.Cmd {
			cmd := b.newCommand(binaryPath, "run", config)
			cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"_id": "run %d"}`, runIndex))
			return cmd
		},
		afterRun: func(runIndex int) error {
			return errors.Join(writeErr, b.checkCounts(directory, "SELECT count(*) FROM shop.orders",
				*eventCount+timedCommitCount*rowsPerCommit+runIndex+1))
		},
	}
}
