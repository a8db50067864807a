package warehouse

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFastAppendsAlternateWithTransactions(t *testing.T) {
	const commitCount = 40
	const maxManifestCount = 31
	directory := t.TempDir()
	state := loadOrCreateTable(t, createWarehouse(t, directory), ordersTable)
	tableSchema, err := state.Schema()
	require.NoError(t, err)
	var totalBytes int64
	var fastCount int
	for i := range commitCount {
		commit, addedExtent := beginSingleRowCommit(t, state)
		state, err = commit.Finish(t.Context(), tableSchema, commit.BuildSummary())
		require.NoError(t, err)
		if commit.fastAppend != nil {
			fastCount++
		}
		totalBytes += addedExtent.Size
		counters := maps.Clone(state.icebergTable.CurrentSnapshot().Summary.Properties)
		maps.DeleteFunc(counters, func(key, _ string) bool {
			return !strings.HasPrefix(key, "added-") && !strings.HasPrefix(key, "total-")
		})
		assert.EqualValues(t, map[string]string{
			"added-data-files": "1", "added-records": "1", "added-files-size": strconv.Itoa(int(addedExtent.Size)),
			"total-data-files": strconv.Itoa(i + 1), "total-records": strconv.Itoa(i + 1),
			"total-files-size":   strconv.FormatInt(totalBytes, 10),
			"total-delete-files": "0", "total-position-deletes": "0", "total-equality-deletes": "0",
		}, counters)
		manifests, err := state.readCurrentManifests()
		require.NoError(t, err)
		assert.LessOrEqual(t, len(manifests), maxManifestCount)
	}
	assert.GreaterOrEqual(t, fastCount, commitCount*2/3)
	assert.Less(t, fastCount, commitCount)

	extents, err := loadOrCreateTable(t, createWarehouse(t, directory), ordersTable).ListExtents()
	require.NoError(t, err)
	sequences := map[int64]bool{}
	for _, dataFile := range extents {
		sequences[dataFile.Sequence] = true
	}
	assert.Len(t, sequences, commitCount)
}
