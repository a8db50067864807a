package maintenance_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// fileDamages are the ways in which a test damages the file at path.
var fileDamages = map[string]func(path string, content []byte) error{
	"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
	"truncated": func(path string, content []byte) error { return os.WriteFile(path, content[:len(content)/2], 0o600) },
	"zeroed": func(path string, content []byte) error {
		return os.WriteFile(path, make([]byte, len(content)), 0o600)
	},
}

// writeRandomHistory commits upserts and deletes of a few keys, with merges in between. The field n is widened.
func (f *currentFixture) writeRandomHistory(random *rand.Rand) {
	f.writeChanges(newUpsert(formatLSN(0, 0), "typed", `{"v":"0","n":1}`))
	f.writeChanges(newUpsert(formatLSN(0, 1), "typed", `{"v":"0","n":5000000000}`))
	f.expectedState["typed"] = "0"
	for i := range 4 + random.IntN(10) {
		value := fmt.Sprint(i)
		if random.IntN(3) == 0 {
			value = ""
		}
		f.writePending(value, fmt.Sprint("a", random.IntN(4)), fmt.Sprint("b", random.IntN(4)))
	}
	f.finishRun()
	f.applyHistory()
}

// listExtentRows returns the rows of an extent as KEY@LSN.
func listExtentRows(t *testing.T, version *warehouse.Version, extentInfo warehouse.Extent) (rowIDs []string) {
	require.NoError(t, version.ScanExtent(extentInfo, func(row *extent.Row) {
		rowIDs = append(rowIDs, fmt.Sprintf("%s@%s", row.Key, row.LSN))
	}))
	return rowIDs
}

func (f *tableFixture) repairTable(isDryRun bool) (output string, incompleteNamespaces []string) {
	f.t.Helper()
	var builder strings.Builder
	namespaces, err := maintenance.RepairTable(f.t.Context(), f.compactWarehouse, ordersTable, isDryRun, &builder)
	require.NoError(f.t, err)
	return builder.String(), namespaces
}

func (f *tableFixture) checkHistoryFiles() error {
	return f.compactWarehouse.CheckHistoryFiles(f.t.Context(), ordersTable, warehouse.CheckContent)
}

// writeSnapshot commits a complete snapshot of expectedState.
func (f *currentFixture) writeSnapshot() {
	f.restartSink(maintenance.Policy{})
	snapshotLSN := formatLSN(f.lastSecond+1, 0) + "-0001"
	changes := []change.Change{newTruncateRecord(snapshotLSN)}
	for key, value := range f.expectedState {
		changes = append(changes, newUpsert(snapshotLSN+"-0", key, fmt.Sprintf(`{"v":%q}`, value)))
	}
	f.writePendingChanges(changes...)
}

// selectFile returns a random file of one kind that the history references, and the rows that are lost with it.
func (f *currentFixture) selectFile(
	t *testing.T, random *rand.Rand, kind warehouse.FileKind,
) (location string, lostRows []string) {
	if kind == warehouse.KindMetadataFile { // The latest commit is lost with that file.
		f.lastSecond++
		row := newTombstone(formatLSN(f.lastSecond, 0), "typed")
		delete(f.expectedState, "typed")
		f.compactTable(maintenance.CompactOptions{}) // No merge follows the next commit.
		f.restartSink(maintenance.Policy{})
		f.writeChanges(row)
		f.applyHistory()
		return f.loadVersion().GetMetadataFile(), formatRowIDs(row)
	}
	version := f.loadVersion()
	if kind == warehouse.KindDataFile {
		extentInfo := version.LiveExtents[random.IntN(len(version.LiveExtents))]
		return extentInfo.Location, listExtentRows(t, version, extentInfo)
	}
	catalogTable, err := f.catalog.LoadTable(t.Context(), ordersTable.Identifier())
	require.NoError(t, err)
	snapshot := catalogTable.Metadata().CurrentSnapshot()
	if kind == warehouse.KindManifestList {
		return snapshot.ManifestList, nil
	}
	manifests, err := snapshot.Manifests(t.Context(), catalogTable.Store())
	require.NoError(t, err)
	return manifests[random.IntN(len(manifests))].FilePath(), nil
}

func TestRepairLosesOnlyTheRowsOfTheDamagedFile(t *testing.T) {
	t.Parallel()
	kinds := []warehouse.FileKind{
		warehouse.KindDataFile, warehouse.KindManifest, warehouse.KindManifestList, warehouse.KindMetadataFile,
	}
	for kindIndex, kind := range kinds {
		for damageName, damageFile := range fileDamages {
			t.Run(damageName+" "+string(kind), func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(uint64(kindIndex), uint64(damageName[0])))
				testRepair(t, random, kind, damageFile)
			})
		}
	}
}

func testRepair(t *testing.T, random *rand.Rand, kind warehouse.FileKind, damageFile func(string, []byte) error) {
	fixture := newCurrentFixture(t, 2)
	if random.IntN(2) == 0 {
		fixture.loadVersion()
		upgrade := []table.Update{table.NewUpgradeFormatVersionUpdate(3)}
		require.NoError(t, fixture.catalog.CommitUpdates(t.Context(), ordersTable.Identifier(), nil, upgrade))
	}
	fixture.writeRandomHistory(random)
	location, lostRows := fixture.selectFile(t, random, kind)
	path := strings.TrimPrefix(location, "file://")
	isLost := func(row string) bool { return slices.Contains(lostRows, row) }
	expectedRows := slices.DeleteFunc(fixture.readHistory(), isLost)
	content, err := os.ReadFile(path)
	require.NoError(t, err)

	require.NoError(t, damageFile(path, content))
	require.ErrorContains(t, fixture.checkHistoryFiles(), "the "+string(kind)+" "+path)
	paths := fixture.listFiles("")
	estimate, _ := fixture.repairTable(true)
	require.Equal(t, paths, fixture.listFiles(""))
	require.NoError(t, os.WriteFile(path, content, 0o600))
	require.NoError(t, fixture.checkHistoryFiles(), "a restored file needs no repair")

	require.NoError(t, damageFile(path, content))
	output, namespaces := fixture.repairTable(false)
	assert.Equal(t, estimate, strings.Replace(output, "Repaired", "Would repair", 1))
	require.NoError(t, fixture.checkHistoryFiles())
	require.ElementsMatch(t, expectedRows, fixture.readHistory())
	losses := fixture.loadVersion().ListLostHistory()
	if len(lostRows) == 0 {
		assert.Contains(t, output, "History lost: none.")
		assert.Empty(t, losses)
		assert.Empty(t, namespaces)
	} else {
		require.Len(t, losses, 1)
		assert.Equal(t, new(int64(len(lostRows))), losses[0].RowCount)
		for _, row := range lostRows {
			position, _ := change.ParseLSNPosition(row[strings.IndexByte(row, '@')+1:])
			assert.WithinRange(t, position.Time(), losses[0].From, losses[0].To)
		}
		assert.Contains(t, output, "History lost: "+losses[0].String())
		assert.Equal(t, []string{ordersTable.String()}, namespaces)
		require.True(t, fixture.applyHistory().IsWaiting)
		fixture.requireCurrentState(fixture.expectedState)
		fixture.writeSnapshot()
	}
	require.NotEmpty(t, fixture.applyHistory().RebuildReason)
	fixture.requireCurrentState(fixture.expectedState)
	fixture.compactTable(maintenance.CompactOptions{GracePeriod: maintenance.MinDuration})
	require.Subset(t, fixture.readHistory(), expectedRows)
	output, namespaces = fixture.repairTable(false)
	assert.Empty(t, output)
	assert.Empty(t, namespaces)
}

func TestRepairOfDeletedDirectoryKeepsCurrentTable(t *testing.T) {
	t.Parallel()
	fixture := newCurrentFixture(t, 2)
	fixture.writeApplied("1", "a", "b")
	require.NoError(t, os.RemoveAll(filepath.Join(fixture.directory, "shop", "orders")))
	output, _ := fixture.repairTable(false)
	assert.Contains(t, output, "History lost: an unknown number of rows, from an unknown time to ")
	output, namespaces := fixture.repairTable(false)
	assert.Contains(t, output, "was repaired earlier")
	assert.Equal(t, []string{ordersTable.String()}, namespaces)
	require.True(t, fixture.applyHistory().IsWaiting)
	fixture.requireCurrentState(fixture.expectedState)

	delete(fixture.expectedState, "a")
	fixture.writeSnapshot()
	fixture.applyHistory()
	fixture.requireCurrentState(fixture.expectedState)
}

func TestRepairRecoversNoUncommittedExtent(t *testing.T) {
	t.Parallel()
	// One such extent is identified by the totals. With two, the rows of the latest commit cannot be told from theirs.
	for uncommittedCount, expectedRowCount := range map[int]int{1: 3, 2: 2} {
		fixture := newTableFixture(t)
		fixture.writeSingleRowCommits(0, 3)
		version := fixture.loadVersion()
		tableSchema, err := version.Schema()
		require.NoError(t, err)
		commit, err := version.BeginAppend(tableSchema)
		require.NoError(t, err)
		for range uncommittedCount {
			_, err = commit.AddExtent(func(extentWriter *extent.Writer) error {
				return extentWriter.EndRow("a.b", &change.Change{LSN: []byte("82")})
			})
			require.NoError(t, err)
		}
		expectedRows := fixture.readHistory()
		slices.Sort(expectedRows)
		require.NoError(t, version.RemoveFile(version.GetMetadataLocation(version.GetManifestListName())))
		_, namespaces := fixture.repairTable(false)
		assert.ElementsMatch(t, expectedRows[:expectedRowCount], fixture.readHistory())
		assert.Len(t, namespaces, 3-expectedRowCount)
	}
}

func TestUnreadableFileIsNotRepaired(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeSingleRowCommits(0, 2)
	version := fixture.loadVersion()
	path := strings.TrimPrefix(version.LiveExtents[0].Location, "file://")
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink(path, path)) // Opening it fails with ELOOP, even for root.
	_, err := maintenance.RepairTable(t.Context(), fixture.compactWarehouse, ordersTable, false, io.Discard)
	require.ErrorContains(t, err, "too many levels of symbolic links")
	assert.Equal(t, version.GetMetadataFile(), fixture.loadVersion().GetMetadataFile())
}
