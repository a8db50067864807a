package maintenance_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// openCatalog opens the warehouse's catalog as another engine does.
func (f *tableFixture) openCatalog() *catalog.Catalog {
	client, err := objectstore.NewClient(f.t.Context(), f.directory, nil, objectstore.NewRedactor(nil, ""))
	require.NoError(f.t, err)
	options := catalog.Options{Root: "file://" + f.directory, Directory: f.directory, CreateIfMissing: true}
	tableCatalog, err := catalog.Open(f.t.Context(), client, options)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { assert.NoError(f.t, tableCatalog.Close()) })
	return tableCatalog
}

// requireUniqueRowIDs checks that each row of a version 3 table has a distinct ID below the table's next-row-id. It
// returns the first row ID of each file.
func requireUniqueRowIDs(t *testing.T, tableCatalog *catalog.Catalog, identifier table.Identifier) map[string]int64 {
	t.Helper()
	catalogTable, err := tableCatalog.LoadTable(t.Context(), identifier)
	require.NoError(t, err)
	tasks, err := catalogTable.NewIcebergTable().Scan().PlanFiles(t.Context())
	require.NoError(t, err)
	require.NotEmpty(t, tasks)
	isAssigned := map[int64]bool{}
	firstRowIDs := map[string]int64{}
	for _, task := range tasks {
		require.NotNil(t, task.FirstRowID)
		firstRowIDs[task.File.FilePath()] = *task.FirstRowID
		for rowIndex := range task.File.Count() {
			rowID := *task.FirstRowID + rowIndex
			require.False(t, isAssigned[rowID], "row ID %d is assigned twice", rowID)
			require.Less(t, rowID, catalogTable.Metadata().NextRowID())
			isAssigned[rowID] = true
		}
	}
	return firstRowIDs
}

func TestRowIDsAreStableInDirectoryThatNeedsEscaping(t *testing.T) {
	t.Parallel()
	fixture := &currentFixture{
		tableFixture:   newTableFixtureInDirectory(t, filepath.Join(t.TempDir(), "data lake")),
		icebergVersion: 3, expectedState: map[string]string{},
	}
	tableCatalog := fixture.openCatalog()
	fixture.catalog = tableCatalog
	fixture.writeApplied("1", "a")
	upgrade := []table.Update{table.NewUpgradeFormatVersionUpdate(3)}
	require.NoError(t, tableCatalog.CommitUpdates(t.Context(), ordersTable.Identifier(), nil, upgrade))
	earlierRowIDs := map[string]int64{}
	for i := range 4 {
		fixture.writeApplied("1", fmt.Sprint("key", i))
		firstRowIDs := requireUniqueRowIDs(t, tableCatalog, ordersTable.Identifier())
		maps.Copy(firstRowIDs, requireUniqueRowIDs(t, tableCatalog, ordersTable.CurrentIdentifier()))
		require.Subset(t, firstRowIDs, earlierRowIDs)
		earlierRowIDs = firstRowIDs
	}
}

func TestHistoryIsWritableAfterUpgradeToVersion3(t *testing.T) {
	t.Parallel()
	for _, firstOperation := range []string{"append", "fence", "merge", "purge"} {
		t.Run(firstOperation+" first", func(t *testing.T) {
			t.Parallel()
			fixture := newTableFixture(t)
			expectedState := map[string]string{}
			commitCount := 0
			appendRows := func() {
				commitCount++
				value := fmt.Sprint("value ", commitCount)
				key := fmt.Sprint(commitCount)
				doc := fmt.Sprintf(`{"v":%q,"f%d":1}`, value, commitCount)
				fixture.writeChanges(
					newUpsert(formatLSN(commitCount, 0), "a", doc), newUpsert(formatLSN(commitCount, 1), key, doc))
				expectedState["a"] = value
				expectedState[key] = value
			}
			operations := map[string]func(){
				"append": appendRows,
				"fence": func() {
					_, err := fixture.compactWarehouse.NewHead(t.Context(), ordersTable).CommitFence(t.Context(), true)
					require.NoError(t, err)
				},
				"merge": func() { assert.Equal(t, 1, fixture.compactTable(maintenance.CompactOptions{}).ExtentsAfter) },
				"purge": func() { assert.Positive(t, fixture.purgeTable().SupersededCount) },
			}
			appendRows()
			appendRows()
			tableCatalog := fixture.openCatalog()
			upgrade := []table.Update{table.NewUpgradeFormatVersionUpdate(3)}
			require.NoError(t, tableCatalog.CommitUpdates(t.Context(), ordersTable.Identifier(), nil, upgrade))

			for _, operation := range []string{firstOperation, "append", "fence", "merge", "append", "purge"} {
				operations[operation]()
				requireUniqueRowIDs(t, tableCatalog, ordersTable.Identifier())
				requireState(t, expectedState, fixture.readTable())
			}
			assert.Len(t, fixture.readHistory(), len(expectedState))
		})
	}
}
