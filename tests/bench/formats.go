package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
)

// builtInMapping masks an order. Its condition is false for a truncate record, which has no fields.
const builtInMapping = `root = this
root.note = deleted()
root.customer.email = if this.customer.email != null { this.customer.email.uppercase() }`

// benchmarkFormats compares a config that names no format with format: bson, and a built-in mapping that writes tables
// with the same mapping whose messages are dropped.
func (b *bench) benchmarkFormats() error {
	for _, size := range []struct {
		database      string
		documentCount int
	}{{mediumDatabase, *largeDocumentCount / 10}, {largeDatabase, *largeDocumentCount}} {
		if err := b.compareFormats(size.database, size.documentCount); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) compareFormats(database string, documentCount int) error {
	if err := b.resizeOrders(database, documentCount); err != nil {
		return err
	}
	const tableProcessors = "{kyma_flatten: {}}, {schema_evolve: {cache: state}}"
	mapping := "{mapping: " + strconv.Quote(builtInMapping) + "}"
	var programs []program
	for index, variant := range []struct {
		name, formatField, processors string
		writesTables                  bool
	}{
		{"format: bson", "format: bson", tableProcessors, true},
		{"no format", "", tableProcessors, true},
		{"format: json", "format: json", tableProcessors, true},
		{"mapping to drop", "", mapping, false},
		{"mapping to tables", "", mapping + ", " + tableProcessors, true},
	} {
		configPath := b.getTempPath("formats", index, ".yaml")
		configYAML := formatPipelineConfig(variant.formatField, variant.processors, variant.writesTables)
		if err := os.WriteFile(configPath, []byte(configYAML), 0o600); err != nil {
			return err
		}
		warehouseDirectory := b.getTempPath("formats")
		programs = append(programs, program{
			name: variant.name,
			newCommand: func(int) *exec.Cmd {
				return b.newKymaCommand(database, warehouseDirectory, "run", configPath)
			},
			afterRun: func(int) (err error) {
				if variant.writesTables {
					err = b.checkTypedRowCount(warehouseDirectory, database, "insert", documentCount)
				}
				return errors.Join(err, os.RemoveAll(warehouseDirectory))
			},
		})
	}
	title := fmt.Sprintf("Snapshot of %d documents", documentCount)
	if err := b.comparePrograms(title+", by format", documentCount, programs[:3]...); err != nil {
		return err
	}
	return b.comparePrograms(title+" through a built-in mapping", documentCount, programs[3:]...)
}

// formatPipelineConfig returns a config for newKymaCommand. Unless writesTables is true, its output is drop.
func formatPipelineConfig(formatField, processors string, writesTables bool) string {
	output := "drop: {}"
	if writesTables {
		output = "kyma_extent: {warehouse: '${WAREHOUSE}'}"
	}
	return fmt.Sprintf(`input: {mongo_cdc: {url: '${MONGO_URL}', checkpoint_cache: state, until: caught_up, %s}}
pipeline: {processors: [%s]}
output: {%s}
cache_resources: [{label: state, kyma_state: {warehouse: '${WAREHOUSE}'}}]
`, formatField, processors, output)
}
