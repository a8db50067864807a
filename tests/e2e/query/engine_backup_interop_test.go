//go:build interop

package query

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestInteropBackup reads a backup of a partitioned table with deletes, after its source was removed.
func TestInteropBackup(t *testing.T) {
	pool := newEnginePool(t)
	for _, icebergVersion := range []int{2, 3} {
		t.Run(fmt.Sprint("version ", icebergVersion), func(t *testing.T) {
			store := newLocalWarehouse(t, pool)
			backupDirectory := store.Warehouse
			store.SetWarehouse(store.JoinPath("source"))
			store.Extent["iceberg_version"] = icebergVersion
			store.Extent["table_options"] = map[string]any{
				store.Namespace("c"): map[string]any{"partition_by": []string{"truncate(3, n)"}},
			}
			store.InsertSequence("c", 0, 6)
			store.RunUntilCaughtUp()
			store.UpdateMany("c", `{"_id": 1}`, `{"$set": {"n": 7}}`)
			store.DeleteMany("c", `{"_id": 4}`)
			store.RunUntilCaughtUp()
			store.StartCommand("backup", "-c", "pipeline.yaml", "--to", backupDirectory).RequireSuccess()
			require.NoError(t, os.RemoveAll(store.Warehouse))
			store.SetWarehouse(backupDirectory)
			require.NotEmpty(t, store.ReadCurrentTable("c").DeleteFiles)
			store.runInEngines([]string{duckDB, spark}, func(store *engineWarehouse, session engineSession) {
				statement := "SELECT n FROM " + store.formatTableReference(session.engine, "c")
				assert.Equal(store.T, []string{"0", "2", "3", "5", "7"}, session.queryColumn(statement, "n"))
			})
		})
	}
}
