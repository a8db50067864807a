package catalog_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// createFormat1Table creates a table with the keys a and b and the column n, and gives it the properties of format 1.
// The golden tables cannot be used, because their locations are local.
func createFormat1Table(t *testing.T, rowWriter *tableWriter, name warehouse.TableName) {
	require.NoError(t, rowWriter.writeRows(name, `{"n": 1}`, "a", "b"))
	// A request through a proxy can fail without an injected fault.
	require.EventuallyWithT(t, func(collector *assert.CollectT) {
		setFormat1Properties(t.Context(), collector, rowWriter.Warehouse.NewHead(t.Context(), name))
	}, testTimeout, 10*time.Millisecond, "waiting for a commit to %s", name)
}

// setFormat1Properties uses a rewrite, which is the only commit that does not set the schema.
func setFormat1Properties(ctx context.Context, t require.TestingT, head *warehouse.Head) {
	version, err := head.GetVersion(false)
	require.NoError(t, err)
	commit, err := version.BeginRewrite(version.LiveExtents, true)
	require.NoError(t, err)
	_, err = commit.AddExtent(func(extentWriter *extent.Writer) error {
		return version.ReadExtent(version.LiveExtents[0], func(reader *extent.Reader) error {
			return extentWriter.CopyRows(ctx, reader, nil)
		})
	})
	require.NoError(t, err)
	commit.Properties = map[string]string{
		"kyma.format-version": "1",
		"kyma.value-counts":   "{}",
		"kyma.schema": `{"flatten": {"mode": "columns", "flatten_depth": 2, "separator": ".",
			"decimal128_mode": "auto"}, "fields": [{"name": "n", "type": "int"}],
			"namespaces": ["` + head.Name.String() + `"]}`,
	}
	require.NoError(t, head.CommitRewrite(ctx, commit, nil))
}

// requireMigrated retries, because the store can respond with a 500 that is not injected.
func requireMigrated(t *testing.T, testWarehouse *warehouse.Warehouse, name warehouse.TableName, keys ...string) {
	require.EventuallyWithT(t, func(collector *assert.CollectT) {
		table, _ := loadExtents(collector, testWarehouse, name)
		assert.Equal(collector, "2", table.Property("kyma.format-version"))
		assert.JSONEq(collector, fmt.Sprintf(`{"_id": {"string": %d}, "n": {"int": %[1]d}}`, len(keys)),
			table.Property("kyma.value-counts"))
		assert.ElementsMatch(collector, keys, readKeys(collector, testWarehouse, name))
	}, testTimeout, 10*time.Millisecond, "waiting for a successful read of %s", name)
}

func TestWritersRaceToMigrate(t *testing.T) {
	runForEachCatalog(t, testWritersRaceToMigrate, storagetest.PostgresCatalog, storagetest.GlueCatalog)
}

func testWritersRaceToMigrate(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
	testWarehouse := createWarehouse(t, config)
	createFormat1Table(t, newTableWriter(t, testWarehouse), ordersTable)
	var writes []func()
	for _, key := range []string{"c", "d"} {
		rowWriter := newTableWriter(t, createWarehouse(t, config))
		writes = append(writes, func() { assert.NoError(t, rowWriter.writeRows(ordersTable, `{"n": 2}`, key, "e")) })
	}
	var wg sync.WaitGroup
	for _, write := range writes {
		wg.Go(write)
	}
	wg.Wait()
	requireMigrated(t, testWarehouse, ordersTable, "a", "b", "c", "d", "e")
}

func TestPinUpdatesVersionHint(t *testing.T) {
	runForEachCatalog(t, testPinUpdatesVersionHint, allCatalogs...)
}

func testPinUpdatesVersionHint(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
	testWarehouse := createWarehouse(t, config)
	rowWriter := newTableWriter(t, testWarehouse)
	policy := evolve.Policy{MaxColumns: 10, Pins: map[string]flatten.Kind{"price": flatten.Real}}
	require.NoError(t, rowWriter.ApplyPins(t.Context(), ordersTable, policy))
	_, err := testWarehouse.LoadTable(t.Context(), ordersTable)
	require.ErrorIs(t, err, warehouse.ErrNoTable)

	require.NoError(t, rowWriter.writeRows(ordersTable, `{"price": "1.10"}`, "a"))
	require.NoError(t, rowWriter.ApplyPins(t.Context(), ordersTable, policy))
	table, _ := loadExtents(t, testWarehouse, ordersTable)
	hint, err := table.ReadFile(table.GetMetadataLocation(warehouse.VersionHintFile))
	require.NoError(t, err)
	metadataJSON, err := table.ReadFile(table.GetMetadataLocation(string(hint) + ".metadata.json"))
	require.NoError(t, err)
	assert.Contains(t, string(metadataJSON), "price%text")
	require.NoError(t, rowWriter.writeRows(ordersTable, `{"price": "2.50"}`, "b"))
	assert.ElementsMatch(t, []string{"a", "b"}, readKeys(t, testWarehouse, ordersTable))
}
