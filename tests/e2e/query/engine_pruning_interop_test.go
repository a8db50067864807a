//go:build interop

package query

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/storagetest"
)

var pruningRowCount = flag.Int("pruning-rows", 200_000, "the size of the table whose partitions the engines prune")

// countingBody adds the bytes that are read from a response to byteCount.
type countingBody struct {
	io.ReadCloser
	byteCount *atomic.Int64
}

func (b countingBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	b.byteCount.Add(int64(n))
	return n, err
}

// countEngineReads makes the engines reach s3URL through a proxy, and returns its count of the bytes of responses.
func (w *engineWarehouse) countEngineReads(s3URL string) *atomic.Int64 {
	target, err := url.Parse(s3URL)
	require.NoError(w.T, err)
	byteCount := &atomic.Int64{}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		response.Body = countingBody{response.Body, byteCount}
		return nil
	}
	server := httptest.NewServer(proxy)
	w.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	for _, properties := range w.catalogs {
		for name, value := range properties {
			properties[name] = strings.ReplaceAll(value, target.Host, server.Listener.Addr().String())
		}
	}
	return byteCount
}

// insertOrdersOver24Months inserts orders whose dates, in 2025 and 2026, are random with respect to _id.
func insertOrdersOver24Months(w *engineWarehouse, rowCount int) {
	const batchRowCount = 50_000
	random := rand.New(rand.NewPCG(1, 0))
	start := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	for firstID := 0; firstID < rowCount; firstID += batchRowCount {
		w.InsertGenerated("orders", firstID, min(batchRowCount, rowCount-firstID), func(int) bson.D {
			return bson.D{
				{Key: "created_at", Value: start.Add(time.Duration(random.Int64N(730*24*3600)) * time.Second)},
				{Key: "customer", Value: random.IntN(100_000)},
				{Key: "cents", Value: random.IntN(1_000_000)},
				{Key: "note", Value: fmt.Sprintf("%x%x%x", random.Uint64(), random.Uint64(), random.Uint64())},
			}
		})
	}
}

// checkPartitionPruning compares the bytes that a query of one month reads from S3, before and after the table is
// partitioned by month. Those bytes include the metadata and the delete files.
func checkPartitionPruning(t *testing.T, pool *enginePool, servers *storagetest.Servers) {
	w := newS3Warehouse(t, pool, servers, storagetest.PostgresCatalog)
	byteCount := w.countEngineReads(servers.ObjectStore.S3URL)
	insertOrdersOver24Months(w, *pruningRowCount)
	w.RunUntilCaughtUp()
	queryMonth := func(engine string) (rows []map[string]any, readBytes int64) {
		keyword := map[string]string{duckDB: "TIMESTAMPTZ", spark: "TIMESTAMP"}[engine]
		statement := fmt.Sprintf("SELECT count(*) AS n, sum(cents) AS cents, max(customer) AS customer, "+
			"max(note) AS note FROM %s WHERE created_at >= %s '2026-03-01 00:00:00+00:00' AND "+
			"created_at < %[2]s '2026-04-01 00:00:00+00:00'", w.formatTableReference(engine, "orders"), keyword)
		byteCount.Store(0)
		rows = w.getSession(engine).requireSuccess(statement).Rows
		return rows, byteCount.Load()
	}
	expectedRows := map[string][]map[string]any{}
	unpartitionedBytes := map[string]int64{}
	for _, engine := range []string{duckDB, spark} {
		expectedRows[engine], unpartitionedBytes[engine] = queryMonth(engine)
	}

	w.Extent["table_options"] = object{w.Namespace("orders"): object{"partition_by": "month(created_at)"}}
	w.StartPipelineUntil("caught_up").RequireSuccessWithinRSS(450<<20, "the rebuild into partitions")
	require.Len(t, w.loadCurrentState("orders").dataFiles, 24)
	w.UpdateMany("orders", `{"_id": {"$mod": [1000, 0]}}`, `{"$set": {"is_updated": true}}`)
	w.RunUntilCaughtUp()
	for engine, baselineBytes := range unpartitionedBytes {
		rows, readBytes := queryMonth(engine)
		t.Logf("%s reads %d bytes of the partitioned table, and %d bytes of the unpartitioned one (%.1f%%)",
			engine, readBytes, baselineBytes, 100*float64(readBytes)/float64(baselineBytes))
		assert.Equal(t, expectedRows[engine], rows, engine)
		assert.Positive(t, readBytes, engine)
		assert.LessOrEqual(t, readBytes, baselineBytes/10, engine)
	}
}
