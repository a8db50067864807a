//go:build interop

package query

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// TestInteropEngines has every test of the query engines as a subtest, so that each engine starts once. The name of
// the innermost subtest is that of an engine.
func TestInteropEngines(t *testing.T) {
	pool := newEnginePool(t)
	allEngines := []string{duckDB, pyIceberg, polars, clickHouse, spark, trino}
	t.Run("version 2", func(t *testing.T) { checkTableLifecycle(newLocalWarehouse(t, pool), 2, allEngines) })
	t.Run("version 3", func(t *testing.T) { checkTableLifecycle(newLocalWarehouse(t, pool), 3, allEngines) })
	t.Run("values", func(t *testing.T) { checkValuesAndNames(newLocalWarehouse(t, pool), allEngines) })
	t.Run("dropped", func(t *testing.T) { checkDroppedTable(newLocalWarehouse(t, pool), allEngines) })
	for _, icebergVersion := range []int{2, 3} {
		t.Run(fmt.Sprint("partitions in version ", icebergVersion), func(t *testing.T) {
			checkPartitionedTable(newLocalWarehouse(t, pool), icebergVersion, allEngines)
		})
	}
	t.Run("S3", func(t *testing.T) {
		servers, err := storagetest.StartServers()
		require.NoError(t, err)
		t.Cleanup(servers.Stop)
		for kind, icebergVersion := range map[storagetest.CatalogKind]int{
			storagetest.PostgresCatalog: 2, storagetest.ReferenceCatalog: 3,
		} {
			t.Run(string(kind), func(t *testing.T) {
				checkTableLifecycle(newS3Warehouse(t, pool, servers, kind), icebergVersion, []string{duckDB, spark})
			})
		}
		t.Run("partitions", func(t *testing.T) {
			restWarehouse := newS3Warehouse(t, pool, servers, storagetest.ReferenceCatalog)
			checkPartitionedTable(restWarehouse, 2, []string{duckDB, spark})
		})
		t.Run("pruning", func(t *testing.T) { checkPartitionPruning(t, pool, servers) })
	})
	t.Run("Spark maintenance", func(t *testing.T) { checkSparkMaintenance(newLocalWarehouse(t, pool)) })
	t.Run("views", func(t *testing.T) { checkGeneratedViews(newLocalWarehouse(t, pool)) })
}
