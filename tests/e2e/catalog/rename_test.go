package catalog_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

func TestCatalogRenamesAndDropsTableWithoutItsFiles(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, kind storagetest.CatalogKind, config warehouse.Config) {
		ctx := t.Context()
		testWarehouse := createWarehouse(t, config)
		tableCatalog := testWarehouse.Catalog()
		sourceTable, err := testWarehouse.LoadOrCreateTable(ctx, ordersTable)
		require.NoError(t, err)
		source := ordersTable.Identifier()
		target := []string{"archive", "orders"}

		err = tableCatalog.RenameTable(ctx, source, target)
		if kind == storagetest.RESTCatalog {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			target = source
		} else {
			require.NoError(t, err)
			require.ErrorIs(t, tableCatalog.RenameTable(ctx, source, target), catalog.ErrNoTable)
			_, err = testWarehouse.LoadOrCreateTable(ctx, ordersTable)
			require.NoError(t, err)
			require.ErrorIs(t, tableCatalog.RenameTable(ctx, source, target), catalog.ErrTableExists)
		}
		targetTable, err := tableCatalog.LoadTable(ctx, target)
		require.NoError(t, err)
		assert.Equal(t, sourceTable.GetUUID(), targetTable.Metadata().TableUUID().String())

		require.NoError(t, tableCatalog.DropTable(ctx, target))
		require.NoError(t, tableCatalog.DropTable(ctx, target))
		_, err = tableCatalog.LoadTable(ctx, target)
		require.ErrorIs(t, err, catalog.ErrNoTable)
		_, err = sourceTable.ReadFile(targetTable.MetadataLocation())
		require.NoError(t, err)
	}, allCatalogs...)
}
