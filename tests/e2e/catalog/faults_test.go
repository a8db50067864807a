package catalog_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

type faultsByCatalog map[storagetest.CatalogKind][]storagetest.Fault

func TestWriterRecoversFromFaultAtEachRequest(t *testing.T) {
	testRequestFaults(t, faultsByCatalog{
		storagetest.PostgresCatalog: {storagetest.FaultErrorResponse},
		storagetest.RESTCatalog:     {storagetest.FaultErrorResponse, storagetest.FaultDelayRequest},
		storagetest.GlueCatalog:     {storagetest.FaultDuplicateRequest},
	})
}

func testRequestFaults(t *testing.T, faults faultsByCatalog) {
	t.Setenv("AWS_MAX_ATTEMPTS", "1") // The retries of the SDK would hide each fault.
	// The subtests mostly wait for timeouts, so more of them run concurrently than t.Parallel allows.
	var wg sync.WaitGroup
	for kind := range faults {
		for _, fault := range faults[kind] {
			wg.Go(func() {
				t.Run(fmt.Sprint(kind, "/", fault), func(t *testing.T) { testFaultAtEachRequest(t, kind, fault) })
			})
		}
	}
	wg.Wait()
}

// testFaultAtEachRequest injects fault into each request that creates a table and commits to it, one request per
// table. If the writer deleted a file of a commit that was applied, reading the table would fail.
func testFaultAtEachRequest(t *testing.T, kind storagetest.CatalogKind, fault storagetest.Fault) {
	injector := &storagetest.FaultInjector{Fault: fault}
	config := servers.NewWarehouseConfig(t, kind, injector)
	readerWarehouse := createWarehouse(t, config)
	writerWarehouse := readerWarehouse
	if fault == storagetest.FaultDropResponse || fault == storagetest.FaultDelayRequest {
		config.Properties["kyma.request-timeout"] = "700ms"
		// On a loaded machine, opening the warehouse can exceed that timeout.
		require.EventuallyWithT(t, func(collector *assert.CollectT) {
			var err error
			writerWarehouse, err = config.Create(t.Context())
			require.NoError(collector, err)
		}, testTimeout, time.Millisecond, "waiting for the warehouse to open")
		t.Cleanup(func() { _ = writerWarehouse.Close() })
	}
	rowWriter := newTableWriter(t, writerWarehouse)
	requestNumber := 0
	for wasInjected := true; wasInjected; {
		requestNumber++
		name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint("t", requestNumber)}
		injector.Arm(requestNumber)
		require.NoError(t, rowWriter.writeRows(name, `{"n": 1}`, "a", "b"), "request %d", requestNumber)
		wasInjected = injector.Disarm()
		require.NoError(t, rowWriter.writeRows(name, `{"m": 1}`, "b", "c"), "request %d", requestNumber)
		// The read is retried, because the store can respond with a 500 that is not injected.
		var keys []string
		require.EventuallyWithT(t, func(collector *assert.CollectT) {
			keys = readKeys(collector, readerWarehouse, name)
		},
			testTimeout, 10*time.Millisecond, "waiting for a successful read after request %d", requestNumber)
		require.ElementsMatch(t, []string{"a", "b", "c"}, keys, "request %d", requestNumber)
	}
	assert.Greater(t, requestNumber, 5)
	expectedMessages := map[storagetest.Fault]string{
		storagetest.FaultRejectRequest:    "503",
		storagetest.FaultErrorResponse:    "500",
		storagetest.FaultDuplicateRequest: "its response was lost",
		storagetest.FaultDropResponse:     "timed out after 700ms",
		storagetest.FaultDelayRequest:     "timed out after 700ms",
	}
	assert.NotContains(t, rowWriter.getLog(), "-Secret")
	assert.Contains(t, rowWriter.getLog(), expectedMessages[fault])
}

func TestOpenErrorReportsCauseWithoutSecrets(t *testing.T) {
	t.Parallel()
	echoServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		response := fmt.Sprintf(`{"error": {"message": "rejected %s %s"}}`, r.Header.Get("Authorization"), body)
		http.Error(w, response, http.StatusUnauthorized)
	}))
	defer echoServer.Close()
	useEchoServer := func(property, value string) func(*warehouse.Config) {
		return func(config *warehouse.Config) {
			config.Catalog = echoServer.URL
			config.Properties[property] = value
		}
	}
	for name, testCase := range map[string]struct {
		kind          storagetest.CatalogKind
		modifyConfig  func(*warehouse.Config)
		expectedError string
	}{
		"wrong S3 key": {
			storagetest.SQLiteCatalog,
			func(config *warehouse.Config) { config.Properties["s3.secret-access-key"] += "x" },
			"SignatureDoesNotMatch",
		},
		"missing bucket": {
			storagetest.SQLiteCatalog,
			func(config *warehouse.Config) { config.Location = "s3://absent/x" },
			"check that the bucket exists",
		},
		"wrong PostgreSQL password": {
			storagetest.PostgresCatalog,
			func(config *warehouse.Config) {
				config.Catalog = strings.Replace(config.Catalog, "-Secret", "-Secrets", 1)
			},
			"password authentication failed",
		},
		"invalid PostgreSQL option": {
			storagetest.PostgresCatalog,
			func(config *warehouse.Config) { config.Catalog += "x" },
			"sslmode is invalid",
		},
		"rejected token": {storagetest.SQLiteCatalog, useEchoServer("token", "my-Secret"), "rejected Bearer ***"},
		"rejected credential": {
			storagetest.SQLiteCatalog, useEchoServer("credential", "me:my-Secret/+"), "check the catalog's address",
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := servers.NewWarehouseConfig(t, testCase.kind, nil)
			testCase.modifyConfig(&config)
			_, err := config.Create(t.Context())
			require.ErrorContains(t, err, testCase.expectedError)
			assert.NotContains(t, fmt.Sprintf("%v %+v", err, config), "-Secret")
		})
	}
}

func TestPostgresCatalogRejectsUninitializedDatabaseAndLaterFormat(t *testing.T) {
	t.Parallel()
	config := servers.NewWarehouseConfig(t, storagetest.PostgresCatalog, nil)
	_, err := config.Open(t.Context())
	require.ErrorContains(t, err, "run a pipeline first")
	createWarehouse(t, config)
	execInCatalog(t, config, "UPDATE kyma_format SET version = 2")
	_, err = config.Create(t.Context())
	require.ErrorContains(t, err, "the stored data has format 2; upgrade kyma-connect")
}
