package erase

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// usersTable has the rows of the collection shop.customers.
var usersTable = warehouse.TableName{Schema: "analytics", Table: "users"}

func createWarehouse(t *testing.T) *warehouse.Warehouse {
	store, err := warehouse.Create(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

// appendRow commits an extent with one row to usersTable, and ends any reset of it.
func appendRow(t *testing.T, store *warehouse.Warehouse, keyType, keyText string) {
	table, err := store.LoadOrCreateTable(t.Context(), usersTable)
	require.NoError(t, err)
	tableSchema, err := table.Schema()
	require.NoError(t, err)
	tableSchema.AddNamespace("shop.customers")
	tableSchema.FinishReset(time.Now())
	commit, err := table.BeginAppend(tableSchema)
	require.NoError(t, err)
	_, err = commit.AddExtent(func(writer *extent.Writer) error {
		key := change.Key{Type: keyType, Text: []byte(keyText)}
		return writer.EndRow("shop.customers", &change.Change{Key: key, LSN: []byte("82")})
	})
	require.NoError(t, err)
	_, err = commit.Finish(t.Context(), tableSchema, nil)
	require.NoError(t, err)
}

func planErasure(t *testing.T, store *warehouse.Warehouse, namespace string, ids ...string) error {
	return Run(t.Context(), store, Request{Namespace: namespace, IDs: ids, DryRun: true, Output: &strings.Builder{}})
}

func TestUnreadableArchiveOfSelectedTableIsAnError(t *testing.T) {
	store := createWarehouse(t)
	appendRow(t, store, "number", "42")
	require.NoError(t, store.ResetTable(t.Context(), usersTable))
	appendRow(t, store, "number", "42")
	require.NoError(t, planErasure(t, store, "shop.customers", "42"))
	archives, err := store.ListArchivedTables(t.Context(), usersTable)
	require.NoError(t, err)
	archive, err := store.LoadTable(t.Context(), archives[0].Name)
	require.NoError(t, err)
	require.NoError(t, archive.RemoveFile(archive.GetMetadataFile()))
	reopenedStore, err := warehouse.Create(strings.TrimPrefix(store.Root(), "file://"))
	require.NoError(t, err)
	defer reopenedStore.Close()

	for _, namespace := range []string{"shop.customers", "analytics.users", "analytics.users__changes"} {
		err := planErasure(t, reopenedStore, namespace, "42")
		require.ErrorContains(t, err, "table "+archive.Name.String()+" cannot be read")
	}
}

func TestDamagedTableThatMayHaveTheCollectionIsAnError(t *testing.T) {
	store := createWarehouse(t)
	appendRow(t, store, "number", "42")
	otherTable, err := store.LoadOrCreateTable(t.Context(), warehouse.TableName{Schema: "crm", Table: "contacts"})
	require.NoError(t, err)
	require.NoError(t, otherTable.RemoveFile(otherTable.GetMetadataFile()))

	require.ErrorContains(t, planErasure(t, store, "shop.customers", "42"),
		"table crm.contacts can have rows of shop.customers")
	require.NoError(t, planErasure(t, store, "analytics.users__changes", "42"))
}

func TestUnselectedRowWithKeyFieldsIsAnError(t *testing.T) {
	store := createWarehouse(t)
	appendRow(t, store, "number", "42")
	appendRow(t, store, "number", "43")
	appendRow(t, store, "object", `{"region":"eu","_id":42}`)
	require.ErrorContains(t, planErasure(t, store, "shop.customers", "42"), "the erasure of the id 42 is incomplete")
	require.NoError(t, planErasure(t, store, "shop.customers", "42", `{region: "eu", _id: 42}`))
	require.NoError(t, planErasure(t, store, "shop.customers", "43"))
}
