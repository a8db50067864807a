package catalog_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/cli/drop"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// writeBothTables commits keys to the history name, and applies them to its current-state table. It returns the
// directories of both.
func writeBothTables(
	t *testing.T, store *warehouse.Warehouse, name warehouse.TableName, keys ...string,
) (historyDirectory, currentDirectory string) {
	t.Helper()
	rowWriter := newTableWriter(t, store)
	require.NoError(t, rowWriter.writeRows(name, `{"n": 1}`, keys...))
	rowWriter.Close()
	require.NoError(t, applyLatestHistory(t, store, name))
	return readDirectory(t, store, name.Identifier()), readDirectory(t, store, name.CurrentIdentifier())
}

func applyLatestHistory(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName) error {
	t.Helper()
	history, err := store.NewHead(t.Context(), name).GetVersion(false)
	require.NoError(t, err)
	return applyHistoryVersion(t, store, history)
}

func applyHistoryVersion(t *testing.T, store *warehouse.Warehouse, history *warehouse.Version) error {
	currentTable := materializer.NewTable(t.Context(), store, history.Name)
	defer currentTable.Close()
	_, err := currentTable.Apply(t.Context(), history, 2)
	return err
}

func readDirectory(t *testing.T, store *warehouse.Warehouse, identifier []string) string {
	t.Helper()
	catalogTable, err := store.Catalog().LoadTable(t.Context(), identifier)
	require.NoError(t, err)
	return catalogTable.Metadata().Location()
}

// listLocations returns the sorted locations of the files below directories.
func listLocations(t *testing.T, store *warehouse.Warehouse, directories ...string) (locations []string) {
	t.Helper()
	for _, directory := range directories {
		files, err := store.NewStore(directory).ListFiles(t.Context(), directory)
		require.NoError(t, err)
		for _, file := range files {
			locations = append(locations, file.Location)
		}
	}
	slices.Sort(locations)
	return locations
}

// listCatalogTables returns the sorted names of the tables in the namespace shop, as the catalog has them.
func listCatalogTables(t *testing.T, store *warehouse.Warehouse) (names []string) {
	t.Helper()
	identifiers, err := store.Catalog().ListTables(t.Context(), []string{"shop"})
	require.NoError(t, err)
	for _, identifier := range identifiers {
		names = append(names, identifier[1])
	}
	slices.Sort(names)
	return names
}

func runDrop(ctx context.Context, store *warehouse.Warehouse, options drop.Options) (string, error) {
	var output strings.Builder
	options.Output = &output
	err := drop.Run(ctx, store, options)
	return output.String(), err
}

func requireDrop(t *testing.T, store *warehouse.Warehouse, reference string) string {
	t.Helper()
	output, err := runDrop(t.Context(), store, drop.Options{Reference: reference})
	require.NoError(t, err)
	return output
}

// requireNoStateOf requires that no key of the state store contains text.
func requireNoStateOf(t *testing.T, store *warehouse.Warehouse, text string) {
	t.Helper()
	entries, err := store.StateStore().List(t.Context(), "")
	require.NoError(t, err)
	for key := range entries {
		require.NotContains(t, key, text)
	}
}
