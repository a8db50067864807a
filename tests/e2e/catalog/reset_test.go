package catalog_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

// writeSnapshot commits a complete snapshot of keys, which has the given number.
func writeSnapshot(t *testing.T, rowWriter *tableWriter, name warehouse.TableName, number uint32, keys ...string) {
	t.Helper()
	snapshotLSN := change.FormatSnapshotLSN(change.Position{Seconds: number}.LSN(), int64(number))
	rowWriter.lsn = snapshotLSN + "-0"
	require.NoError(t, rowWriter.writeRows(name, `{"n": 1}`, keys...))
	batch := &writer.Batch{Table: name, Namespace: name.String()}
	batch.Changes.Append(&change.Change{Op: change.Truncate, LSN: []byte(snapshotLSN)})
	require.NoError(t, rowWriter.Write(t.Context(), []*writer.Batch{batch}))
}

func requireEffectiveHistory(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName, expectedUUID string) {
	t.Helper()
	names, err := store.ListTableNames(t.Context())
	require.NoError(t, err)
	require.Contains(t, store.AppendResetTables(t.Context(), names), name)
	_, effectiveHistory, err := store.LoadHistories(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, expectedUUID, effectiveHistory.GetUUID())
}

// completeReset writes the snapshot that a reset of name awaits, and checks both histories. oldHistory had the key a.
func completeReset(t *testing.T, store *warehouse.Warehouse, name warehouse.TableName, oldHistory *warehouse.Table) {
	t.Helper()
	requireEffectiveHistory(t, store, name, oldHistory.GetUUID())
	rowWriter := newTableWriter(t, store)
	defer rowWriter.Close()
	writeSnapshot(t, rowWriter, name, 2, "b")
	newHistory, _ := loadExtents(t, store, name)
	requireEffectiveHistory(t, store, name, newHistory.GetUUID())
	assert.ElementsMatch(t, []string{"b", ""}, readKeys(t, store, name))

	archivedTables, err := store.ListArchivedTables(t.Context(), name)
	require.NoError(t, err)
	require.Len(t, archivedTables, 1)
	archive, _ := loadExtents(t, store, archivedTables[0].Name)
	assert.Equal(t, oldHistory.GetUUID(), archive.GetUUID())
	assert.NotEqual(t, archive.GetMetadataLocation(""), newHistory.GetMetadataLocation(""))
	assert.ElementsMatch(t, []string{"a", ""}, readKeys(t, store, archive.Name))
}

func TestResetArchivesHistory(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, kind storagetest.CatalogKind, config warehouse.Config) {
		store := createWarehouse(t, config)
		name := warehouse.TableName{Schema: "Shop", Table: "Or.ders 50%"}
		if kind == storagetest.RESTCatalog { // SeaweedFS accepts only plain names.
			name = ordersTable
		}
		staleWriter := newTableWriter(t, store)
		writeSnapshot(t, staleWriter, name, 1, "a")
		oldHistory, _ := loadExtents(t, store, name)
		require.NoError(t, store.ResetTable(t.Context(), name))
		require.ErrorContains(t, staleWriter.writeRows(name, `{"n": 1}`, "late"), "resync --reset-schema replaced")
		completeReset(t, store, name, oldHistory)

		require.NoError(t, store.ResetTable(t.Context(), name))
		archivedTables, err := store.ListArchivedTables(t.Context(), name)
		require.NoError(t, err)
		require.Len(t, archivedTables, 2)
		for i, expectedKey := range []string{"a", "b"} {
			_, err := maintenance.Compact(t.Context(), store, archivedTables[i].Name, maintenance.CompactOptions{})
			require.NoError(t, err)
			assert.ElementsMatch(t, []string{expectedKey, ""}, readKeys(t, store, archivedTables[i].Name))
		}
	}, allCatalogs...)
}

// A REST catalog responds with 404 for an archived history whose metadata file is lost, as for one that was dropped.
func TestUnloadableArchiveDoesNotCountAsDropped(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.RESTCatalog, nil)
	gateway := storagetest.StartGateway(t, config.Catalog)
	config.Catalog = gateway.URL
	store := createWarehouse(t, config)
	writeSnapshot(t, newTableWriter(t, store), ordersTable, 1, "a")
	require.NoError(t, store.ResetTable(t.Context(), ordersTable))
	history, _ := loadExtents(t, store, ordersTable)

	gateway.RejectWithJSON("/tables/orders_until_", http.StatusNotFound)
	_, err := history.LoadPreviousHistory()
	require.ErrorContains(t, err, "a metadata file of table shop.orders_until_")
	assert.NotErrorIs(t, err, warehouse.ErrNoTable)
}

func TestResetRecoversFromKill(t *testing.T) {
	runForEachCatalog(t, func(t *testing.T, _ storagetest.CatalogKind, config warehouse.Config) {
		testResetKills(t, config, 7)
	}, storagetest.LocalCatalog)
}

// killSwitch simulates the death of a process at one of its requests. As a context, it counts the calls of Done, with
// which each request starts.
type killSwitch struct {
	context.Context
	cancel         context.CancelFunc
	remainingSteps atomic.Int64
}

func (k *killSwitch) countStep() {
	if k.remainingSteps.Add(-1) == 0 {
		k.cancel()
	}
}

func (k *killSwitch) Done() <-chan struct{} {
	k.countStep()
	return k.Context.Done()
}

// testResetKills kills the reset of one table at each of its steps that is a multiple of stepInterval. If the history
// has been marked, the next writer must finish the reset, and must not restore a purged snapshot.
func testResetKills(t *testing.T, config warehouse.Config, stepInterval int64) {
	var activeSwitch atomic.Pointer[killSwitch]
	if endpoint, isGlue := config.Properties["glue.endpoint"]; isGlue { // A rename in Glue has several requests.
		config.Properties["glue.endpoint"] = startKillingProxy(t, endpoint, &activeSwitch)
		config.Properties["glue.max-retries"] = "1"
	}
	store := createWarehouse(t, config)
	resumedCount := 0
	for step, wasKilled := stepInterval, true; wasKilled; step += stepInterval {
		name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint("t", step)}
		rowWriter := newTableWriter(t, store)
		writeSnapshot(t, rowWriter, name, 0, "erased")
		writeSnapshot(t, rowWriter, name, 1, "a")
		rowWriter.Close()
		_, err := maintenance.Compact(t.Context(), store, name, maintenance.CompactOptions{
			Purge: true, LoadLowWatermarks: checkpoint.ReadLowWatermarks[kvstore.Store],
		})
		require.NoError(t, err)
		oldHistory, _ := loadExtents(t, store, name)

		kill := &killSwitch{}
		kill.Context, kill.cancel = context.WithCancel(t.Context())
		kill.remainingSteps.Store(step)
		activeSwitch.Store(kill)
		err = store.ResetTable(kill, name)
		activeSwitch.Store(nil)
		wasKilled = kill.Err() != nil
		require.True(t, wasKilled || err == nil, "step %d: %v", step, err)

		history, _, err := store.LoadHistories(t.Context(), name)
		require.NoError(t, err, "step %d", step)
		if history.IsBeingArchived() || history.Name != name {
			resumedCount++
		} else if history.GetUUID() == oldHistory.GetUUID() {
			require.NoError(t, store.ResetTable(t.Context(), name), "step %d", step)
		}
		requireEffectiveHistory(t, store, name, oldHistory.GetUUID())
		rowWriter = newTableWriter(t, store)
		writeSnapshot(t, rowWriter, name, 0, "erased")
		rowWriter.Close()
		completeReset(t, store, name, oldHistory)
	}
	assert.Greater(t, resumedCount, 1)
}

// startKillingProxy returns the URL of a proxy to target that counts each request as a step of activeSwitch, and
// forwards none after the kill.
func startKillingProxy(t *testing.T, target string, activeSwitch *atomic.Pointer[killSwitch]) string {
	targetURL, err := url.Parse(target)
	require.NoError(t, err)
	proxy := storagetest.NewReverseProxy(targetURL)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		kill := activeSwitch.Load()
		if kill != nil {
			kill.countStep()
		}
		if kill != nil && kill.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}
