package catalog_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// positionKey is the checkpoint of a sampleWarehouse. Its value is the LSN of the last commit.
const positionKey = "position"

// vectorsTable has deletion vectors and partitions.
var vectorsTable = warehouse.TableName{Schema: "shop", Table: "line_items"}

// sampleWarehouse writes both tables of each collection as a pipeline does, but only when a test calls it.
type sampleWarehouse struct {
	*warehouse.Warehouse
	t           *testing.T
	config      warehouse.Config
	commitCount int
}

func openSample(t *testing.T, config warehouse.Config, commitCount int) *sampleWarehouse {
	return &sampleWarehouse{Warehouse: createWarehouse(t, config), t: t, config: config, commitCount: commitCount}
}

// newSample returns a warehouse whose ordersTable has a position delete file.
func newSample(t *testing.T, config warehouse.Config) *sampleWarehouse {
	sample := openSample(t, config, 0)
	sample.commitRows(ordersTable, "a", "b", "c")
	sample.commitRows(ordersTable, "a")
	return sample
}

// addVectorsTable creates vectorsTable.
func (s *sampleWarehouse) addVectorsTable() {
	s.commitRows(vectorsTable, "a", "b", "c")
	options, err := layout.ParseOptions("day(at), truncate(10, n)", "n desc")
	require.NoError(s.t, err)
	_, err = s.NewHead(s.t.Context(), vectorsTable).SetTableOptions(s.t.Context(), options)
	require.NoError(s.t, err)
	s.commitRows(vectorsTable, "d", "e", "f")
	s.commitRows(vectorsTable, "a", "d")
}

// commitRows commits a version of each of keys to both tables, and saves the checkpoint. It returns the reason why the
// current-state table was rebuilt, or "".
func (s *sampleWarehouse) commitRows(name warehouse.TableName, keys ...string) (rebuildReason string) {
	s.t.Helper()
	ctx := s.t.Context()
	s.commitCount++
	rowWriter := newTableWriter(s.t, s.Warehouse)
	rowWriter.lsn = fmt.Sprintf("82%08X00000001", s.commitCount)
	document := fmt.Sprintf(`{"n": %d, "at": {"$date": "2026-01-%02dT10:00:00Z"}}`, s.commitCount, 1+s.commitCount%28)
	require.NoError(s.t, rowWriter.writeRows(name, document, keys...))
	rowWriter.Close()
	history, err := s.NewHead(ctx, name).GetVersion(false)
	require.NoError(s.t, err)
	currentTable := materializer.NewTable(ctx, s.Warehouse, name)
	defer currentTable.Close()
	icebergVersion := 2
	if name == vectorsTable {
		icebergVersion = 3
	}
	result, err := currentTable.Apply(ctx, history, icebergVersion)
	require.NoError(s.t, err)
	_, err = s.StateStore().Put(ctx, positionKey, []byte(rowWriter.lsn), nil, true)
	require.NoError(s.t, err)
	return result.RebuildReason
}

func (s *sampleWarehouse) backUp(target warehouse.Config) (backup.Report, error) {
	return backup.Run(s.t.Context(), backup.Options{Source: s.config, Target: target})
}

func (s *sampleWarehouse) requireBackup(target warehouse.Config) backup.Report {
	s.t.Helper()
	report, err := s.backUp(target)
	require.NoError(s.t, err)
	return report
}

// requireResumable requires that each table of the warehouse accepts a commit, without a rebuild or a loss of rows.
func (s *sampleWarehouse) requireResumable(config warehouse.Config) {
	s.t.Helper()
	resumed := openSample(s.t, config, s.commitCount)
	names, err := resumed.ListTableNames(s.t.Context())
	require.NoError(s.t, err)
	for _, name := range names {
		before, err := oracle.ReadCurrent(s.t.Context(), resumed.Warehouse, name)
		require.NoError(s.t, err)
		require.Empty(s.t, resumed.commitRows(name, "b", "resumed"), "the rebuild reason of %s", name)
		after, err := oracle.ReadCurrent(s.t.Context(), resumed.Warehouse, name)
		require.NoError(s.t, err)
		require.Len(s.t, after.Rows, len(before.Rows)+1)
	}
}

// describeWarehouse returns everything that a copy must preserve, by table. It reads every referenced file.
func describeWarehouse(t *testing.T, config warehouse.Config) map[string]string {
	t.Helper()
	ctx := t.Context()
	if backup.HasUploadedCatalog(config) {
		root, store, err := config.OpenStore(ctx)
		require.NoError(t, err)
		content, err := objectstore.ReadFile(ctx, store, root+"/catalog.db")
		require.NoError(t, err)
		catalogPath := filepath.Join(t.TempDir(), "catalog.db")
		require.NoError(t, os.WriteFile(catalogPath, content, 0o600))
		config.Catalog = "sqlite:" + catalogPath
	}
	store, err := config.Open(ctx)
	require.NoError(t, err)
	defer store.Close()
	position, _, err := store.StateStore().Get(ctx, positionKey)
	require.NoError(t, err)
	description := map[string]string{positionKey: string(position)}
	names, err := store.ListTableNames(ctx)
	require.NoError(t, err)
	for _, name := range names {
		description[name.String()+" keys"] = fmt.Sprint(slices.Sorted(slices.Values(readKeys(t, store, name))))
		description[name.String()+" history"] = describeMetadata(t, store, name.Identifier())
		if _, err := store.LoadCurrentTable(ctx, name); err != nil {
			require.ErrorIs(t, err, warehouse.ErrNoTable)
			continue
		}
		description[name.String()+" current"] = describeMetadata(t, store, name.CurrentIdentifier())
		currentTable, err := oracle.ReadCurrent(ctx, store, name)
		require.NoError(t, err)
		var rows []string
		for _, row := range currentTable.Rows {
			rows = append(rows, fmt.Sprint(row))
		}
		slices.Sort(rows)
		description[name.String()+" rows"] = fmt.Sprint(len(currentTable.DeleteFiles), rows)
		for _, location := range slices.Concat(currentTable.DataFiles, currentTable.DeleteFiles) {
			require.True(t, strings.HasPrefix(location, store.Root()+"/"), location)
		}
	}
	return description
}

func describeMetadata(t *testing.T, store *warehouse.Warehouse, identifier []string) string {
	t.Helper()
	catalogTable, err := store.Catalog().LoadTable(t.Context(), identifier)
	require.NoError(t, err)
	metadata := catalogTable.Metadata()
	var snapshots []string
	for _, snapshot := range metadata.Snapshots() {
		snapshots = append(snapshots, fmt.Sprint(snapshot.SequenceNumber, ":", snapshot.SnapshotID))
	}
	slices.Sort(snapshots)
	properties := maps.Clone(metadata.Properties())
	delete(properties, "format-version") // Only some catalogs store it.
	return fmt.Sprint(metadata.TableUUID(), metadata.FormatVersion(), metadata.LastSequenceNumber(), snapshots,
		metadata.DefaultPartitionSpec(), metadata.LastColumnID(), properties)
}

// readWarehouseFiles maps the path of each file below the root to its content.
func readWarehouseFiles(t *testing.T, config warehouse.Config) map[string][]byte {
	t.Helper()
	root, store, err := config.OpenStore(t.Context())
	require.NoError(t, err)
	files, err := store.ListFiles(t.Context(), root)
	require.NoError(t, err)
	contents := map[string][]byte{}
	for _, file := range files {
		if strings.HasSuffix(file.Location, "-shm") { // Each reader of a SQLite file changes this index.
			continue
		}
		content, err := objectstore.ReadFile(t.Context(), store, file.Location)
		require.NoError(t, err)
		contents[strings.TrimPrefix(file.Location, root+"/")] = content
	}
	return contents
}

// digestWarehouseFiles is readWarehouseFiles with values that are short enough for a failure message.
func digestWarehouseFiles(t *testing.T, config warehouse.Config) map[string]string {
	t.Helper()
	digests := map[string]string{}
	for path, content := range readWarehouseFiles(t, config) {
		digests[path] = fmt.Sprintf("%.8x", sha256.Sum256(content))
	}
	return digests
}

// copyWarehouseFiles copies every file, as cp -a and aws s3 sync do.
func copyWarehouseFiles(t *testing.T, source, target warehouse.Config) {
	t.Helper()
	root, store, err := target.OpenStore(t.Context())
	require.NoError(t, err)
	for path, content := range readWarehouseFiles(t, source) {
		require.NoError(t, store.WriteFile(t.Context(), root+"/"+path, content))
	}
}

// uploadedCatalog is an object store without a catalog, which is valid only for a backup.
const uploadedCatalog storagetest.CatalogKind = "uploaded"

func newBackupConfig(t *testing.T, kind storagetest.CatalogKind) warehouse.Config {
	if kind != uploadedCatalog {
		return servers.NewWarehouseConfig(t, kind, nil)
	}
	config := servers.NewWarehouseConfig(t, storagetest.SQLiteCatalog, nil)
	config.Catalog = ""
	return config
}

// requestInterceptor is a proxy for the store and the catalog of a warehouse.
type requestInterceptor struct {
	mu sync.Mutex
	// allowsRequest may be nil. It is called for one request at a time.
	allowsRequest func(*http.Request) bool
}

// interceptRequests returns config with the addresses of a new requestInterceptor.
func interceptRequests(t *testing.T, config warehouse.Config) (warehouse.Config, *requestInterceptor) {
	interceptor := &requestInterceptor{}
	startProxy := func(address string) string {
		targetURL, err := url.Parse(address)
		require.NoError(t, err)
		proxy := storagetest.NewReverseProxy(targetURL)
		proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) {
			w.WriteHeader(http.StatusBadGateway)
		}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			interceptor.mu.Lock()
			defer interceptor.mu.Unlock() // No request is in progress when a hook is called or replaced.
			if interceptor.allowsRequest != nil && !interceptor.allowsRequest(r) {
				w.WriteHeader(http.StatusForbidden) // No client retries this status.
				return
			}
			proxy.ServeHTTP(w, r)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	config.Properties = maps.Clone(config.Properties)
	for _, name := range []string{"s3.endpoint", "glue.endpoint"} {
		if address := config.Properties[name]; address != "" {
			config.Properties[name] = startProxy(address)
		}
	}
	if strings.HasPrefix(config.Catalog, "http") {
		config.Catalog = startProxy(config.Catalog)
	}
	return config, interceptor
}

func (i *requestInterceptor) setHook(allowsRequest func(*http.Request) bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.allowsRequest = allowsRequest
}

// failAfterWrites rejects every request after writeCount requests that change something, as if the process was killed.
func (i *requestInterceptor) failAfterWrites(writeCount int) {
	i.setHook(func(request *http.Request) bool {
		isRead := request.Method == http.MethodGet || request.Method == http.MethodHead ||
			strings.HasPrefix(request.Header.Get("X-Amz-Target"), "AWSGlue.Get")
		if !isRead {
			writeCount--
		}
		return writeCount >= 0
	})
}
