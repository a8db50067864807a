package writer_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

func formatPosition(second uint32) string { return change.Position{Seconds: second, Ordinal: 1}.LSN() }

func formatToken(second uint32) string { return formatPosition(second) + "2B04AA" }

func newSnapshotRow(key, snapshotLSN string) rowIdentity {
	return newRow(key, string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0)))
}

func newTruncateRow(lsn string) rowIdentity { return rowIdentity{Namespace: "shop.orders", LSN: lsn} }

func TestRowLossIsResolvedOnlyByCompleteLaterSnapshot(t *testing.T) {
	dumpLSN := change.FormatSnapshotLSN(formatPosition(10), 1)
	snapshotLSN := change.FormatSnapshotLSN(formatToken(10), 1)
	cases := []struct {
		name string
		// retainedLSN is the snapshot of the first commit, and lostRow is the row of the commit that is rolled back.
		retainedLSN                           string
		lostRow                               rowIdentity
		truncateLSN                           string
		readsDump, isCheckpointed, isResolved bool
	}{
		{
			name: "old dump", retainedLSN: dumpLSN, lostRow: newRow("b", formatToken(20)), truncateLSN: dumpLSN,
			readsDump: true,
		},
		{
			name: "dump before a write at its position", retainedLSN: dumpLSN, lostRow: newRow("b", formatToken(10)),
			truncateLSN: dumpLSN, readsDump: true,
		},
		{
			name: "later dump", retainedLSN: dumpLSN, lostRow: newRow("b", formatToken(20)),
			truncateLSN: change.FormatSnapshotLSN(formatPosition(21), 1), readsDump: true, isResolved: true,
		},
		{
			name: "reloaded dump", retainedLSN: dumpLSN, lostRow: newSnapshotRow("b", dumpLSN), truncateLSN: dumpLSN,
			readsDump: true, isResolved: true,
		},
		{
			name: "resumed relay of a dump", retainedLSN: dumpLSN, lostRow: newSnapshotRow("b", dumpLSN),
			truncateLSN: dumpLSN,
		},
		{
			name: "resumed relay", retainedLSN: snapshotLSN, lostRow: newSnapshotRow("b", snapshotLSN),
			truncateLSN: snapshotLSN,
		},
		{
			name: "resumed mongo_cdc", retainedLSN: snapshotLSN, lostRow: newSnapshotRow("b", snapshotLSN),
			truncateLSN: snapshotLSN, isCheckpointed: true,
		},
		{
			name: "new snapshot at earlier checkpoint", retainedLSN: snapshotLSN, lostRow: newRow("b", formatToken(20)),
			truncateLSN: change.FormatSnapshotLSN(formatToken(15), 2), isCheckpointed: true, isResolved: true,
		},
		{
			name: "relayed snapshot at the last event", retainedLSN: snapshotLSN, lostRow: newRow("b", formatToken(20)),
			truncateLSN: change.FormatSnapshotLSN(formatToken(20), 2), isResolved: true,
		},
		{
			name: "replayed drop", retainedLSN: snapshotLSN, lostRow: newRow("b", formatToken(20)),
			truncateLSN: formatToken(15),
		},
		{
			name: "later drop", retainedLSN: snapshotLSN, lostRow: newRow("b", formatToken(20)),
			truncateLSN: formatToken(21), isResolved: true,
		},
	}
	for _, testCase := range cases {
		t.Run(testCase.name, func(t *testing.T) {
			directory := t.TempDir()
			fixture := newSinkFixture(t, directory)
			fixture.writeBatches(newBatch(`{}`, newSnapshotRow("a", testCase.retainedLSN)))
			fixture.writeBatches(newBatch(`{}`, testCase.lostRow))
			fixture.Close()
			rollBackCatalog(t, directory)

			fixture = newSinkFixture(t, directory)
			fixture.ReadsDump = func() bool { return testCase.readsDump }
			truncateBatch := newBatch(`{}`, newTruncateRow(testCase.truncateLSN))
			truncateBatch.IsCheckpointed = testCase.isCheckpointed
			writeErr := fixture.Write(fixture.ctx, []*writer.Batch{truncateBatch})
			loss, err := fixture.loadTable().GetRowLoss()
			require.NoError(t, err)
			if testCase.isResolved {
				require.NoError(t, writeErr)
				assert.Empty(t, loss.Namespaces)
			} else {
				require.ErrorContains(t, writeErr, "table_rows_lost")
				assert.Equal(t, []string{"shop.orders"}, loss.Namespaces)
			}
			assert.NotContains(t, fixture.loadTable().Property("kyma.high-water-marks"), "2B04AA")
		})
	}
}

func TestCorruptFileIsFatalForCommit(t *testing.T) {
	corruptions := map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"truncated": func(content []byte) []byte { return content[:50] },
		"zeroed":    func(content []byte) []byte { return make([]byte, len(content)) },
	}
	for _, pattern := range []string{"data/*.parquet", "metadata/[^s]*.avro", "metadata/snap-*.avro"} {
		for name, corrupt := range corruptions {
			t.Run(name+" "+pattern, func(t *testing.T) {
				directory := t.TempDir()
				fixture := newSinkFixture(t, directory)
				fixture.writeBatches(newBatch(`{"n":1}`, newRow("a", "8201")))
				fixture.Close()
				paths, err := filepath.Glob(filepath.Join(directory, "shop", "orders", pattern))
				require.NoError(t, err)
				require.Len(t, paths, 1)
				content, err := os.ReadFile(paths[0])
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(paths[0], corrupt(content), 0o600))

				fixture = newSinkFixture(t, directory)
				err = fixture.Write(fixture.ctx, []*writer.Batch{newBatch(`{"n":1}`, newRow("a", "8201"))})
				require.ErrorContains(t, err, "table_incompatible")
				require.ErrorContains(t, err, filepath.Base(paths[0]))
			})
		}
	}
}

func TestReadCallbackErrorIsNotFatal(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	fixture.writeBatches(newBatch(`{"n":1}`, newRow("a", "8201")))
	extents, err := fixture.loadTable().ListExtents()
	require.NoError(t, err)
	err = fixture.loadTable().ReadExtent(extents[0], func(*extent.Reader) error { return os.ErrDeadlineExceeded })
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	assert.False(t, fatal.IsFatal(err))
}

func TestMonitorRepairsOutdatedVersionHint(t *testing.T) {
	directory := t.TempDir()
	hintPath := filepath.Join(directory, "shop", "orders", "metadata", warehouse.VersionHintFile)
	readHint := func() []byte {
		hint, err := os.ReadFile(hintPath)
		require.NoError(t, err)
		return hint
	}
	fixture := newSinkFixture(t, directory)
	fixture.writeBatches(newBatch(`{}`, newRow("a", "8201")))
	outdatedHint := readHint()
	fixture.writeBatches(newBatch(`{}`, newRow("b", "8202")))
	fixture.Close()
	expected := readHint()
	require.NoError(t, os.WriteFile(hintPath, outdatedHint, 0o600))

	targets := map[warehouse.TableName][]string{ordersTable: nil}
	monitor := writer.Monitor{
		Warehouse:   fixture.Warehouse,
		ListTargets: func() map[warehouse.TableName][]string { return targets },
	}
	require.NoError(t, monitor.CheckAtEnd(t.Context()))
	assert.Equal(t, expected, readHint())
}
