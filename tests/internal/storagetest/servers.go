package storagetest

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// CatalogKind selects the catalog of a warehouse. The tables are in S3, except with LocalCatalog.
type CatalogKind string

// The kinds of catalog. GlueCatalog is a mock, and the others are real servers.
const (
	LocalCatalog    CatalogKind = "local"
	SQLiteCatalog   CatalogKind = "sqlite"
	PostgresCatalog CatalogKind = "postgres"
	RESTCatalog     CatalogKind = "rest"
	GlueCatalog     CatalogKind = "glue"
	// ReferenceCatalog is Iceberg's reference REST catalog. RESTCatalog is the REST catalog of SeaweedFS.
	ReferenceCatalog CatalogKind = "reference"
)

// Servers are the S3 and PostgreSQL servers that the warehouses of a test binary share.
type Servers struct {
	ObjectStore    *SeaweedFS
	Postgres       *Postgres
	warehouseCount atomic.Int32
}

// StartServers starts the servers.
func StartServers() (*Servers, error) {
	servers := &Servers{}
	objectStoreErr := make(chan error)
	go func() {
		var err error
		servers.ObjectStore, err = StartSeaweedFS()
		objectStoreErr <- err
	}()
	var err error
	servers.Postgres, err = StartPostgres()
	if err = errors.Join(err, <-objectStoreErr); err != nil {
		servers.Stop()
		return nil, err
	}
	return servers, nil
}

// Stop terminates the servers.
func (s *Servers) Stop() {
	if s.ObjectStore != nil {
		s.ObjectStore.Stop()
	}
	if s.Postgres != nil {
		s.Postgres.Stop()
	}
}

// NewWarehouseConfig returns the config of a new warehouse. If faults is not nil, all requests use its proxies.
func (s *Servers) NewWarehouseConfig(t *testing.T, kind CatalogKind, faults *FaultInjector) warehouse.Config {
	t.Helper()
	if kind == LocalCatalog {
		return warehouse.Config{Location: t.TempDir()}
	}
	getEndpoint := func(target string) string {
		if faults == nil {
			return target
		}
		return faults.StartHTTPProxy(t, target)
	}
	name := fmt.Sprint("warehouse", s.warehouseCount.Add(1))
	config := warehouse.Config{Location: "s3://" + Bucket + "/" + name, Properties: s.ObjectStore.Properties()}
	config.Properties["s3.endpoint"] = getEndpoint(s.ObjectStore.S3URL)
	switch kind {
	case SQLiteCatalog:
		config.Catalog = "sqlite:" + filepath.Join(t.TempDir(), "catalog.db")
	case PostgresCatalog:
		require.NoError(t, s.Postgres.Exec("postgres", "CREATE DATABASE "+name))
		host := s.Postgres.Host
		if faults != nil {
			host = faults.StartTCPProxy(t, host)
		}
		config.Catalog = s.Postgres.BuildURL(host, name)
	case RESTCatalog:
		require.NoError(t, s.ObjectStore.AddCatalog(name))
		config.Catalog = s.ObjectStore.CatalogURL
		if faults != nil {
			// The commits of SeaweedFS are not atomic, and a request that has timed out can overlap its retry.
			config.Catalog = getEndpoint(startSerializingProxy(t, config.Catalog))
		}
		config.Properties["prefix"] = name
	case ReferenceCatalog:
		config.Catalog = getEndpoint(s.startReferenceCatalog(t, config.Location))
	case GlueCatalog:
		server := httptest.NewServer(&MockGlue{})
		t.Cleanup(server.Close)
		config.Catalog = "glue"
		config.Properties["glue.endpoint"] = getEndpoint(server.URL)
		config.Properties["glue.region"] = Region
		config.Properties["glue.access-key-id"] = AccessKey
		config.Properties["glue.secret-access-key"] = SecretKey
	}
	return config
}

// startSerializingProxy returns the URL of a proxy that forwards one request at a time to target.
func startSerializingProxy(t *testing.T, target string) string {
	t.Helper()
	targetURL, err := url.Parse(target)
	require.NoError(t, err)
	proxy := NewReverseProxy(targetURL)
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}
