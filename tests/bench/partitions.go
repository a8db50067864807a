package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// partitionCases are entries of table_options. A bucket is random with respect to the order of the snapshot.
var partitionCases = []struct{ name, options string }{
	{"no options", "{}"},
	{"sorted", "{sort_by: customer.id}"},
	{"24 partitions", `{partition_by: "bucket(24, _id)"}`},
	{"2,000 partitions, sorted", `{partition_by: "bucket(2000, _id)", sort_by: total desc}`},
}

// benchmarkPartitions times a snapshot, a backlog of random updates and a compaction, under each of partitionCases.
func (b *bench) benchmarkPartitions() error {
	for _, size := range []struct {
		database      string
		documentCount int
	}{{mediumDatabase, *largeDocumentCount / 10}, {largeDatabase, *largeDocumentCount}} {
		if err := b.resizeOrders(size.database, size.documentCount); err != nil {
			return err
		}
		if err := b.comparePartitionCases(size.database, size.documentCount); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) comparePartitionCases(database string, documentCount int) error {
	baseConfig, err := os.ReadFile(replicateConfig)
	if err != nil {
		return err
	}
	var pipelines, compactions []program
	for i, partitionCase := range partitionCases {
		const outputLine = "  kyma_extent:\n" // --set cannot set a map.
		config := strings.Replace(string(baseConfig), outputLine,
			fmt.Sprintf("%s    table_options: {%s.orders: %s}\n", outputLine, database, partitionCase.options), 1)
		configPath := b.getTempPath(database, i, ".yaml")
		if err := os.WriteFile(configPath, []byte(config), 0o600); err != nil {
			return err
		}
		newProgram := func(args ...string) program {
			getLocation := func(runIndex int) string { return b.getTempPath(database, i, "-", runIndex) }
			return program{
				name: partitionCase.name,
				newCommand: func(runIndex int) *exec.Cmd {
					return b.newKymaCommand(database, getLocation(runIndex), args...)
				},
				afterRun: func(runIndex int) error {
					countSQL := "SELECT count(*) FROM " + database + ".orders"
					return b.checkCounts(getLocation(runIndex), countSQL, documentCount)
				},
			}
		}
		pipelines = append(pipelines, newProgram("run", configPath))
		compactions = append(compactions, newProgram("compact", "-c", configPath))
	}
	title := fmt.Sprintf("Table options on %d orders: ", documentCount)
	if err := b.comparePrograms(title+"snapshot", documentCount, pipelines...); err != nil {
		return err
	}
	updateCount := max(documentCount/100, 1)
	if err := b.updateRandomOrders(database, updateCount); err != nil {
		return err
	}
	if err := b.comparePrograms(title+"random updates of 1%", updateCount, pipelines...); err != nil {
		return err
	}
	return b.comparePrograms(title+"compact", documentCount, compactions...)
}
