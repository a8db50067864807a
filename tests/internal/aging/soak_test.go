//go:build soak

package aging

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

var commitCount = flag.Int("commits", 20_000, "commits that age the table")

// tableStatistics holds the quantities that determine the cost of a commit, a startup and a query.
type tableStatistics struct{ extentCount, rowCount, metadataBytes, fileCount int }

func readStatistics(t *testing.T, directory string) (statistics tableStatistics) {
	store, err := warehouse.Open(directory)
	require.NoError(t, err)
	defer store.Close()
	// If the read takes longer than the grace period, maintenance can delete the manifests of its version.
	var version *warehouse.Version
	require.EventuallyWithT(t, func(collector *assert.CollectT) {
		version, err = store.NewHead(t.Context(), Table).GetVersion(false)
		require.NoError(collector, err)
	}, time.Minute, 10*time.Millisecond)
	for _, dataFile := range version.LiveExtents {
		statistics.extentCount++
		statistics.rowCount += int(dataFile.RowCount)
	}
	paths, err := filepath.Glob(filepath.Join(directory, "*", "*", "*", "*"))
	require.NoError(t, err)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && filepath.Ext(path[:len(path)-len(".json")]) == ".metadata" {
			statistics.metadataBytes = max(statistics.metadataBytes, int(info.Size()))
		}
	}
	statistics.fileCount = len(paths)
	return statistics
}

func TestSoakManyCommits(t *testing.T) {
	const rowsPerCommit = 15
	const sampleInterval = 200
	rowCount := *commitCount * rowsPerCommit
	agedDirectory := t.TempDir()
	bulkDirectory := t.TempDir()
	var initialStatistics tableStatistics
	// A short grace period simulates the hours that these commits would take in production.
	require.NoError(t, Fill(t.Context(), agedDirectory, maintenance.Policy{GracePeriod: time.Second}, rowCount,
		rowsPerCommit,
		func(commitNumber int) {
			if commitNumber == sampleInterval {
				initialStatistics = readStatistics(t, agedDirectory)
			} else if commitNumber%sampleInterval == 0 {
				assert.Less(t, readStatistics(t, agedDirectory).metadataBytes, 2*initialStatistics.metadataBytes,
					"after %d commits", commitNumber)
			}
		}))
	require.NoError(t, Fill(t.Context(), bulkDirectory, maintenance.Policy{}, rowCount, BacklogCommitRows, nil))
	actual := readStatistics(t, agedDirectory)
	expected := readStatistics(t, bulkDirectory)
	t.Logf("after %d commits: %+v; after %d: %+v; fresh: %+v",
		sampleInterval, initialStatistics, *commitCount, actual, expected)
	assert.Equal(t, rowCount, actual.rowCount)
	assert.LessOrEqual(t, actual.extentCount, 2*expected.extentCount)

	store, err := warehouse.Create(agedDirectory)
	require.NoError(t, err)
	defer store.Close()
	version, err := store.NewHead(t.Context(), Table).GetVersion(false)
	require.NoError(t, err)
	lsns := map[string]bool{}
	for _, dataFile := range version.LiveExtents {
		require.NoError(t, version.ScanExtent(dataFile, func(row *extent.Row) { lsns[string(row.LSN)] = true }))
	}
	assert.Len(t, lsns, rowCount)

	// After the grace period, only the extents and a bounded number of metadata files remain.
	report, err := maintenance.Compact(t.Context(), store, Table, maintenance.CompactOptions{
		GracePeriod: maintenance.MinDuration,
	})
	require.NoError(t, err)
	assert.Less(t, report.RemovedCount, *commitCount*2, "background maintenance deletes most files")
	assert.Less(t, readStatistics(t, agedDirectory).fileCount, report.ExtentsAfter+48)
}
