package storage

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// checkFormat1Reset resets the table values, which has format 1 and therefore JSON arrays.
func checkFormat1Reset(goldenState *format1Fixture) {
	t := goldenState.T
	expectedHistory := goldenState.formatHistory("values")
	require.Equal(t, "1", goldenState.getFormat("values"))
	output := goldenState.StartCommand("resync", "-c", goldenState.getConfigPath("stream.yaml"), "--reset-schema",
		"shop.values").RequireSuccess()
	assert.Regexp(t, `from \{.*arrays: "json".*\} to \{.*arrays: "typed"`, output)
	goldenState.RequireTablesMatch("values")
	listColumnCount := 0
	for _, columnType := range goldenState.ReadCurrentTable("values").ColumnTypes {
		if strings.HasPrefix(columnType, "list<") {
			listColumnCount++
		}
	}
	assert.Positive(t, listColumnCount)

	archiveName := strings.TrimPrefix(goldenState.loadTable("values").GetPredecessor().Name, "shop.")
	assert.Equal(t, "1", goldenState.getFormat(archiveName))
	assert.Equal(t, expectedHistory, goldenState.formatHistory(archiveName))
}
