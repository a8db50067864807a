package catalog_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// erasureCases both remove "zz-secret" from the table of writeErasureTable. expectedKeys are the rows that remain.
var erasureCases = map[string]struct {
	options      maintenance.EraseOptions
	expectedKeys []string
}{
	"id": {
		maintenance.EraseOptions{Keys: []change.Key{{Type: "string", Text: []byte("a")}}}, []string{"a", "b", "c"},
	},
	"field": {maintenance.EraseOptions{Paths: []fieldmask.Path{{"email"}}}, []string{"a", "a", "b", "c"}},
}

// writeErasureTable writes both tables. Only a superseded row of the key a has a secret.
func writeErasureTable(t *testing.T, rowWriter *tableWriter, name warehouse.TableName) {
	t.Helper()
	currentTable := materializer.NewTable(t.Context(), rowWriter.Warehouse, name)
	defer currentTable.Close()
	applyHistory := func() {
		history, err := rowWriter.Warehouse.NewHead(t.Context(), name).GetVersion(false)
		require.NoError(t, err)
		_, err = currentTable.Apply(t.Context(), history, 2)
		require.NoError(t, err)
	}
	rowWriter.lsn = "8201"
	require.NoError(t, rowWriter.writeRows(name, `{"email": "zz-secret"}`, "a"))
	require.NoError(t, rowWriter.writeRows(name, `{"v": "retained"}`, "b"))
	applyHistory()
	rowWriter.lsn = "8202"
	require.NoError(t, rowWriter.writeRows(name, `{"v": "retained"}`, "a", "c"))
	applyHistory()
}

// findSecretFiles returns the names of the files of both tables that contain the secret.
func findSecretFiles(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName) (names []string) {
	t.Helper()
	history, err := store.LoadTable(t.Context(), name)
	require.NoError(t, err)
	currentTable, err := store.LoadCurrentTable(t.Context(), name)
	require.NoError(t, err)
	for _, table := range []*warehouse.Table{history, currentTable} {
		files, err := table.ListFiles()
		require.NoError(t, err)
		for _, file := range files {
			content, err := table.ReadFile(file.Location)
			require.NoError(t, err)
			if oracle.FileContains(file.Name(), content, "zz-secret") {
				names = append(names, file.Name())
			}
		}
	}
	return names
}

func eraseSecret(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName, caseName string) error {
	options := erasureCases[caseName].options
	options.LoadLowWatermarks = checkpoint.ReadLowWatermarks[kvstore.Store]
	_, err := maintenance.Erase(t.Context(), store, name, options)
	return err
}

func requireSecretErased(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName, caseName string) {
	t.Helper()
	require.Empty(t, findSecretFiles(t, store, name), name)
	require.ElementsMatch(t, erasureCases[caseName].expectedKeys, readKeys(t, store, name), name)
	currentTable, err := oracle.ReadCurrent(t.Context(), store, name)
	require.NoError(t, err)
	require.Len(t, currentTable.Rows, 3, name)
}

func TestEraseOnEveryCatalog(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		store := createWarehouse(t, config)
		rowWriter := newTableWriter(t, store)
		for caseName := range erasureCases {
			name := warehouse.TableName{Schema: "shop", Table: caseName}
			writeErasureTable(t, rowWriter, name)
			require.NotEmpty(t, findSecretFiles(t, store, name))
			require.NoError(t, eraseSecret(t, store, name, caseName))
			requireSecretErased(t, store, name, caseName)
		}
	}, allCatalogs...)
}

func TestEraseFinishesAfterFault(t *testing.T) { testErasureFaults(t, storagetest.GlueCatalog, 67) }

// testErasureFaults fails every step-th request of an erasure after the server has executed it, one per table.
func testErasureFaults(t *testing.T, kind storagetest.CatalogKind, step int) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1") // The retries of the SDK would hide each fault.
	injector := &storagetest.FaultInjector{Fault: storagetest.FaultErrorResponse}
	store := createWarehouse(t, servers.NewWarehouseConfig(t, kind, injector))
	rowWriter := newTableWriter(t, store)
	for caseName := range erasureCases {
		failureCount := 0
		for requestNumber, wasInjected := step, true; wasInjected; requestNumber += step {
			name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint(caseName, requestNumber)}
			writeErasureTable(t, rowWriter, name)
			injector.Arm(requestNumber)
			err := eraseSecret(t, store, name, caseName)
			wasInjected = injector.Disarm()
			if err != nil {
				failureCount++
				require.NoError(t, eraseSecret(t, store, name, caseName), "request %d", requestNumber)
			}
			requireSecretErased(t, store, name, caseName)
		}
		assert.Positive(t, failureCount)
	}
}
