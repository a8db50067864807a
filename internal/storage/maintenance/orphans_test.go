package maintenance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func (f *tableFixture) writeSingleRowCommits(start, end int) {
	for i := start; i < end; i++ {
		f.writeChanges(newUpsert(formatLSN(i+1, 0), fmt.Sprint(i), `{"v":1}`))
	}
}

func TestReplacedExtentsStayReadableDuringGracePeriod(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeSingleRowCommits(0, 3)
	readerTable, err := fixture.compactWarehouse.LoadTable(t.Context(), ordersTable)
	require.NoError(t, err)
	fixture.writeSingleRowCommits(3, 40)
	fixture.finishRun()
	report := fixture.compactTable(maintenance.CompactOptions{})
	assert.Equal(t, 1, report.ExtentsAfter)
	assert.Zero(t, report.RemovedCount)

	extents, err := readerTable.ListExtents()
	require.NoError(t, err)
	rowCount := 0
	for _, extentInfo := range extents {
		require.NoError(t, readerTable.ScanExtent(extentInfo, func(*extent.Row) { rowCount++ }))
	}
	assert.Equal(t, 3, rowCount)

	foreignFile := filepath.Join(fixture.directory, "shop", "orders", "metadata", "version-hint.text")
	require.NoError(t, os.WriteFile(foreignFile, []byte("1"), 0o600))
	immediateReport := fixture.compactTable(maintenance.CompactOptions{GracePeriod: maintenance.MinDuration})
	assert.Equal(t, report.PendingCount, immediateReport.RemovedCount)
	assert.Len(t, fixture.listFiles(".parquet"), 1)
	assert.Len(t, fixture.readHistory(), 40)
	assert.FileExists(t, foreignFile)
	sequence := fixture.loadVersion().Sequence()
	fixture.compactTable(maintenance.CompactOptions{})
	assert.Equal(t, sequence, fixture.loadVersion().Sequence(), "compacting a compacted table must not commit")
}

func TestRemovedOrphanIsNeverCommitted(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeSingleRowCommits(0, 1)
	staleVersion := fixture.loadVersion()
	tableSchema, err := staleVersion.Schema()
	require.NoError(t, err)
	commit, err := staleVersion.BeginAppend(tableSchema)
	require.NoError(t, err)
	_, err = commit.AddExtent(func(extentWriter *extent.Writer) error {
		return extentWriter.EndRow("a.b", &change.Change{LSN: []byte("82")})
	})
	require.NoError(t, err)

	report := fixture.compactTable(maintenance.CompactOptions{GracePeriod: maintenance.MinDuration})
	assert.Equal(t, 1, report.RemovedCount)
	commit.PrepareRetry = func(error) (*warehouse.Table, error) { return fixture.loadVersion().Table, nil }
	_, err = commit.Finish(t.Context(), tableSchema, nil)
	require.ErrorIs(t, err, warehouse.ErrConflict)
	assert.Len(t, fixture.readHistory(), 1)
}

func TestFilesOfRenamedTableAreNotOrphans(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeSingleRowCommits(0, 2)
	fixture.finishRun()
	fixture.execInCatalog("UPDATE iceberg_tables SET table_name = 'backup'")
	fixture.sink.Close()
	fixture.loadVersion() // This creates a new table in the same directory.
	options := maintenance.CompactOptions{GracePeriod: maintenance.MinDuration}
	_, err := maintenance.Compact(t.Context(), fixture.compactWarehouse, ordersTable, options)
	require.ErrorContains(t, err, "also contains another table")
	assert.Len(t, fixture.listFiles(".parquet"), 2)
}

func TestMaintenanceIsScheduledAcrossShortRuns(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	maxLiveCount := 0
	for i := range 70 {
		fixture.writeChanges(newUpsert(formatLSN(i+1, 0), fmt.Sprint(i), fmt.Sprintf(`{"f%d":1}`, i)))
		fixture.finishRun()
		version := fixture.loadVersion()
		maxLiveCount = max(maxLiveCount, len(version.LiveExtents))
		if i < 7 {
			require.EqualValues(t, i+1, version.Sequence(), "a short run must add no maintenance commit")
		}
	}
	assert.Equal(t, 7, maxLiveCount)
	assert.Len(t, fixture.readHistory(), 70)
	assert.Less(t, len(fixture.loadVersion().ListUnusedSchemas()), 16)
	assert.Len(t, fixture.listFiles(".metadata.json"), len(fixture.listFiles(".json"))-1,
		"orphan removal must have written one orphan list")
}
