package query

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/kyma-connect/kyma-connect/internal/sql/query"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// These cases read the server's counters and set its fail points, so they run sequentially on a dedicated server.
func TestLiveOnStandaloneServer(t *testing.T) {
	t.Parallel()
	server := fixture.StartStandalone(t)
	t.Run("indexes", func(t *testing.T) { checkPushdownUsesIndexes(t, fixture.NewOnServer(t, server)) })
	t.Run("interrupt", func(t *testing.T) { checkInterruptCancelsServerOperations(t, fixture.NewOnServer(t, server)) })
	t.Run("failures", func(t *testing.T) { checkLiveErrorCodes(t, fixture.NewOnServer(t, server)) })
}

// readServerMetric returns the value at path in serverStatus.metrics.
func readServerMetric(env *fixture.Environment, path ...string) int64 {
	env.T.Helper()
	status, err := env.Database().RunCommand(env.T.Context(), fixture.NewSingleFieldDocument("serverStatus", 1)).Raw()
	require.NoError(env.T, err)
	return status.Lookup(append([]string{"metrics"}, path...)...).AsInt64()
}

func checkPushdownUsesIndexes(t *testing.T, env *fixture.Environment) {
	require.NoError(t, shop.Load(t.Context(), env.Collection("orders"), 0, 3000))
	for _, keys := range []string{
		`{"number": 1}`, `{"total": 1}`, `{"customer.email": 1}`, `{"created_at": 1}`, `{"note": 1}`,
		`{"status": 1, "number": 1}`,
	} {
		index := mongo.IndexModel{Keys: env.ParseDocument(keys)}
		env.RequireNoError(env.Collection("orders").Indexes().CreateOne(t.Context(), index))
	}
	const sampleSize = 20
	session := openLiveSession(env, withSampleSize(sampleSize))
	order := shop.NewOrder(1500)
	for _, clause := range []string{
		"WHERE number = 1500",
		"WHERE number IN (1, 1500)",
		"WHERE number BETWEEN 1500 AND 1505",
		"WHERE number < 2 OR number > 2997",
		"WHERE total > 1500.01",
		fmt.Sprint("WHERE total = ", order.Total),
		"WHERE _id = '" + order.ID.Hex() + "'",
		"WHERE _id > '" + order.ID.Hex() + "' AND _id <= '" + shop.NewOrder(1505).ID.Hex() + "'",
		"WHERE _id > '" + order.ID.Hex() + "' ORDER BY _id LIMIT 5",
		"ORDER BY _id DESC LIMIT 5",
		"WHERE _kyma_pk = '" + order.ID.Hex() + "'",
		`WHERE "customer.email" = '` + order.Customer.Email + "'",
		`WHERE "customer.email" LIKE 'ada.berg1%'`,
		"WHERE created_at >= '2026-01-01 00:01:00' AND created_at < '2026-01-01 00:01:01'",
		"WHERE status = 'new' AND number > 2950",
		"WHERE status = 'paid' AND number > 2950",
		"ORDER BY total DESC LIMIT 5",
		"ORDER BY created_at LIMIT 5",
		"ORDER BY note LIMIT 5",
		"ORDER BY _kyma_pk DESC LIMIT 5",
		"LIMIT 5",
	} {
		t.Run(clause, func(t *testing.T) {
			env := env.ForSubtest(t)
			initialCount := readServerMetric(env, "queryExecutor", "scannedObjects")
			sql := "SELECT currency FROM " + env.FormatLiveCall("orders") + " " + clause
			rowCount := len(strings.Fields(session.forSubtest(t).queryValues(sql)))
			scannedCount := readServerMetric(env, "queryExecutor", "scannedObjects") - initialCount - sampleSize
			assert.LessOrEqual(t, scannedCount, int64(rowCount+2), formatJSON(t, session.Reports()))
			assert.Less(t, rowCount, 100)
		})
	}
}

func checkInterruptCancelsServerOperations(t *testing.T, env *fixture.Environment) {
	// The view returns 20 GB, so the client must stream its rows.
	env.InsertGenerated("seed", 0, 2000, func(int) bson.D {
		return fixture.NewSingleFieldDocument("pad", strings.Repeat("x", 1000))
	})
	env.CreateView("large", "seed", `{"$set": {"i": {"$range": [0, 10000]}}}`, `{"$unwind": "$i"}`)
	for name, interrupt := range map[string]func(*exec.Cmd, *os.File) error{
		"SIGINT":      func(cmd *exec.Cmd, _ *os.File) error { return cmd.Process.Signal(os.Interrupt) },
		"closed pipe": func(_ *exec.Cmd, pipe *os.File) error { return pipe.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			env := env.ForSubtest(t)
			reader, writer, err := os.Pipe()
			require.NoError(t, err)
			defer reader.Close()
			cmd := exec.Command(fixture.BinaryPath,
				"query", "-c", env.WriteSourceConfig(), "--format", "json", "FROM "+env.FormatLiveCall("large"))
			cmd.Stdout = writer
			process := fixture.StartProcess(t, cmd)
			require.NoError(t, writer.Close())
			_, err = bufio.NewReader(reader).ReadString('\n')
			require.NoError(t, err, "rows must be written before the scan ends")
			assert.EqualValues(t, 1, readServerMetric(env, "cursor", "open", "total"))
			require.NoError(t, interrupt(cmd, reader))
			assert.Equal(t, name == "SIGINT", process.WaitForExit() != 0)
			fixture.WaitUntil(t, "the server to have no open cursor", func() (bool, any) {
				cursorCount := readServerMetric(env, "cursor", "open", "total")
				return cursorCount == 0, cursorCount
			})
		})
	}

	// A $group stage blocks, so the client has no cursor to close until the aggregation completes.
	env.CreateView("larger", "large", `{"$set": {"j": {"$range": [0, 10000]}}}`, `{"$unwind": "$j"}`)
	groupFilter := bson.M{"appName": "kyma-connect", "command.pipeline.$group": bson.M{"$exists": true}}
	process := env.StartLiveQuery("SELECT sum(j) FROM " + env.FormatLiveCall("larger"))
	process.WaitForOperation(env.Server, groupFilter)
	require.NoError(t, process.Cmd.Process.Signal(os.Interrupt))
	process.RequireFailure("interrupted")
	fixture.WaitUntil(t, "the server to cancel the aggregation", func() (bool, any) {
		operations := fixture.ListOperations(t, env.Server, groupFilter)
		return len(operations) == 0, operations
	})
}

func checkLiveErrorCodes(t *testing.T, env *fixture.Environment) {
	env.InsertSequence("c", 0, 5000)
	failGetMore := func(failPointData bson.M) {
		failPointData["failCommands"] = bson.A{"getMore"}
		failPointData["appName"] = "kyma-connect"
		require.NoError(t, env.Server.SetFailPoint("failCommand", bson.M{"times": 1}, failPointData))
	}
	failGetMore(bson.M{"closeConnection": true})
	_, err := openLiveSession(env).runStatement("FROM "+env.FormatLiveCall("c"), query.CSV)
	require.ErrorContains(t, err, "source_unreachable")

	env.Input["pool_size"] = 1
	twoScanSQL := fmt.Sprintf(`SET threads = 4;
		CREATE TEMP TABLE t AS SELECT median(n) FROM %s UNION ALL SELECT median(n + 1) FROM %[1]s`,
		env.FormatLiveCall("c"))
	env.StartLiveQuery(twoScanSQL).RequireSuccess()
	failGetMore(bson.M{"blockConnection": true, "blockTimeMS": fixture.Timeout.Milliseconds()})
	blockedQuery := env.StartLiveQuery("SET preserve_insertion_order = false; " + twoScanSQL)

	unreachableEnv := fixture.NewOnServer(t, env.Server)
	unreachableEnv.Input["url"] = "mongodb://" + fixture.ReserveClosedAddress(t) + "/"
	unreachableEnv.StartLiveQuery("FROM " + env.FormatLiveCall("c")).RequireFailure("source_unreachable")
	blockedQuery.RequireFailure("pool_exhausted", "pool_size")
}
