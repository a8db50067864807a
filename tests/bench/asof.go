package main

import (
	"errors"
	"fmt"
	"os/exec"
	"time"
)

// benchmarkAsOf times query --as-of at two sizes, to show how its time and memory scale.
func (b *bench) benchmarkAsOf() error {
	if err := b.timeAsOf(mediumDatabase, *largeDocumentCount/10); err != nil {
		return err
	}
	return b.timeAsOf(largeDatabase, *largeDocumentCount)
}

// timeAsOf reads a table as it was between two rounds of updates, each to a tenth of its documents.
func (b *bench) timeAsOf(database string, documentCount int) error {
	warehouseDirectory := b.getTempPath(database)
	updateTable := func() error {
		return errors.Join(b.updateRandomOrders(database, documentCount/10),
			b.runReplicator(database, warehouseDirectory))
	}
	err := errors.Join(b.resizeOrders(database, documentCount), b.runReplicator(database, warehouseDirectory),
		updateTable())
	if err != nil {
		return err
	}
	point := time.Now().Format(time.RFC3339Nano)
	sql := fmt.Sprintf("SELECT status, count(*), round(sum(total)) FROM %s.orders GROUP BY ALL ORDER BY ALL", database)
	newQuery := func(args ...string) func(int) *exec.Cmd {
		return func(int) *exec.Cmd {
			return b.newCommand(binaryPath, append([]string{"query", "--warehouse", warehouseDirectory}, args...)...)
		}
	}
	expected, err := runForOutput(newQuery(sql)(0))
	if err = errors.Join(err, updateTable()); err != nil {
		return err
	}
	if actual, err := runForOutput(newQuery("--as-of", point, sql)(0)); err != nil || actual != expected {
		return errors.Join(err, fmt.Errorf("expected %q, got %q", expected, actual))
	}
	return b.comparePrograms(fmt.Sprintf("Querying %d documents", documentCount), documentCount,
		program{name: "grouped aggregate", newCommand: newQuery(sql)},
		program{name: "the same, --as-of", newCommand: newQuery("--as-of", point, sql)},
		program{name: "every row, --as-of", newCommand: newQuery("--as-of", point,
			"COPY (FROM "+database+".orders) TO '"+b.getTempPath("orders.csv")+"'")})
}
