package catalog

import (
	"bytes"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

func TestLoadTableParsesOwnMetadataOnlyIfItChanged(t *testing.T) {
	catalog := openSQLiteCatalog(t, t.TempDir())
	createdTable, err := createOrdersTable(t, catalog)
	require.NoError(t, err)
	defer runtime.KeepAlive(createdTable)
	loadedTable, err := catalog.LoadTable(t.Context(), ordersIdentifier)
	require.NoError(t, err)
	assert.Same(t, createdTable.Metadata(), loadedTable.Metadata())

	path, err := objectstore.ParseLocalPath(createdTable.metadataLocation)
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte(`"name":"id"`), []byte(`"name":"no"`)), 0))
	loadedTable, err = catalog.LoadTable(t.Context(), ordersIdentifier)
	require.NoError(t, err)
	assert.Equal(t, "no", loadedTable.Metadata().CurrentSchema().Field(0).Name)

	require.NoError(t, os.Remove(path))
	_, err = catalog.LoadTable(t.Context(), ordersIdentifier)
	assert.True(t, fatal.HasReason(err, fatal.TableFilesMissing), err)
}

func TestMetadataCacheReleasesUnusedMetadata(t *testing.T) {
	catalog := openSQLiteCatalog(t, t.TempDir())
	_, err := createOrdersTable(t, catalog)
	require.NoError(t, err)
	assert.Eventually(t, func() bool {
		runtime.GC()
		for range catalog.backend.(sqlBackend).cache.files.Range {
			return false
		}
		return true
	}, time.Minute, time.Millisecond)
}
