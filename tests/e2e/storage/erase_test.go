package storage

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

const erasureRunbook = "docs/erasure.md"

func startErase(env *fixture.Environment, args ...string) *fixture.Process {
	return env.StartCommand(append([]string{"erase", "-c", "pipeline.yaml"}, args...)...)
}

// findInDirectory searches the warehouse with its catalog and state, and the TMPDIR of useOwnTempDirectory.
func findInDirectory(env *fixture.Environment, substring string) []string {
	env.T.Helper()
	paths, err := oracle.FindFiles(env.Directory, substring)
	require.NoError(env.T, err)
	return paths
}

func useOwnTempDirectory(env *fixture.Environment) {
	require.NoError(env.T, os.Mkdir(env.JoinPath("tmp"), 0o700))
	env.Variables = append(env.Variables, "TMPDIR="+env.JoinPath("tmp"))
}

// listRetainedRows returns the history rows of a collection that do not contain "zz-", sorted.
func listRetainedRows(env *fixture.Environment, collection string) (rows []string) {
	for _, row := range env.ReadTable(collection).History {
		if text := fmt.Sprint(row); !strings.Contains(text, "zz-") {
			rows = append(rows, text)
		}
	}
	slices.Sort(rows)
	return rows
}

func TestErasureRunbook(t *testing.T) {
	env := fixture.New(t)
	useOwnTempDirectory(env)
	require.NoError(t, os.Symlink("pipeline.yaml", env.JoinPath("kyma-connect.yaml")))
	const customerID = `{"$oid": "65a1b2c3d4e5f60718293a4b"}`
	env.InsertMany("customers", `{"_id": `+customerID+`, "name": "zz-name"}`, `{"name": "retained"}`)
	env.InsertMany("orders", `{"_id": 1, "customer": {"email": "ada@example.com"}}`,
		`{"_id": 2, "customer": {"email": "retained", "phone": "zz-phone"}}`)
	env.RunUntilCaughtUp()
	startToken := env.ReadCheckpoint().Token
	env.UpdateMany("customers", `{}`, `{"$set": {"visits": 1}}`)
	env.InsertMany("orders", `{"_id": 3, "customer": {"email": "ada@example.com"}}`,
		`{"_id": 4, "customer": {"email": "retained", "phone": "zz-phone"}}`)
	env.RunUntilCaughtUp()
	retainedRows := listRetainedRows(env, "customers")
	env.DeleteMany("customers", `{"_id": `+customerID+`}`)
	env.DeleteMany("orders", `{"customer.email": "ada@example.com"}`)
	env.InsertMany("other", `{"_id": "a later write"}`)
	env.RunUntilCaughtUp()
	erasedValues := []string{"zz-name", "65a1b2c3d4e5f60718293a4b", "65A1B2C3D4E5F60718293A4B", "ada@example.com"}
	for _, value := range erasedValues {
		require.NotEmpty(t, findInDirectory(env, value), value)
	}
	runSection := func(heading string) string {
		return env.RunRunbook(erasureRunbook, heading, "shop.", env.DatabaseName+".")
	}

	output := runSection("Erase a customer")
	assert.Contains(t, output, "Warehouse: "+env.Warehouse)
	assert.Contains(t, output, "rows to erase: 3")
	assert.Contains(t, output, "Erased completely.\n  {\"$oid\":\"65a1b2c3d4e5f60718293a4b\"} (rows erased: 3)")
	assert.Contains(t, runSection("Erase many documents"), "orders: rows erased: 4")
	assert.Contains(t, startErase(env, env.Namespace("orders"), "--field", "customer.phone").RequireSuccess(),
		"The config does not exclude customer.phone")
	erasedValues = append(erasedValues, "zz-phone", oracle.UnreadableSentinel)
	requireErased := func() {
		t.Helper()
		for _, value := range erasedValues {
			require.Empty(t, findInDirectory(env, value), value)
		}
		require.Subset(t, listRetainedRows(env, "customers"), retainedRows)
		env.RequireTablesMatch("customers")
		require.NoError(t, env.CompareCurrentTable("customers", env.FindDocuments("customers")))
	}
	requireErased()
	env.SetCheckpointToken(startToken)
	env.RunUntilCaughtUp()
	requireErased()

	env.UpdateMany("orders", `{"_id": 2}`, `{"$set": {"paid": true}}`)
	env.RunUntilCaughtUp()
	require.NotEmpty(t, findInDirectory(env, "zz-phone"))
	env.Input["exclude_fields"] = []string{"customer.phone"}
	env.RunUntilCaughtUp()
	assert.NotContains(t, runSection("Erase a field"), "does not exclude")
	requireErased()
	env.StartVerify().RequireSuccess()
}

func TestEraseReportsWhatRemains(t *testing.T) {
	env := fixture.New(t)
	namespace := env.Namespace("c")
	env.InsertMany("c", `{"_id": 1, "userName": "zz-old"}`, `{"_id": 2}`, `{"_id": 3}`)
	env.Flatten["column_names"] = "portable"
	env.RunUntilCaughtUp()
	env.UpdateMany("c", `{"_id": 1}`, `{"$set": {"userName": "new"}}`)
	env.RunUntilCaughtUp()
	env.DeleteMany("c", `{"_id": 2}`)
	env.InsertMany("c", `{"_id": 4}`)

	files := env.GlobWarehouse("*", "*", "*", "*")
	for _, testCase := range []struct{ args, expected string }{
		{namespace, "needs --id, --ids-from or --field"},
		{namespace + "c --id 1", "Did you mean " + namespace},
		{namespace + " --id 1 --id ada@example.com", `write '"ada@example.com"' for a string`},
		{namespace + " --id 1 2", "one NAMESPACE"},
		{namespace + " --field _id", "_id cannot be erased"},
		{namespace + " --field username", "Its path in a document is userName"},
		{namespace + " --ids-from absent.json", "absent.json"},
		{namespace + ` --dry-run --id "1"`, "that id with type number. To erase that document, use --id 1"},
		{namespace + ` --dry-run --id "x"`, "the table's ids have type number"},
	} {
		output := startErase(env, strings.Fields(testCase.args)...).RequireFailure(testCase.expected)
		assert.NotContains(t, output, "Erased")
	}
	assert.Equal(t, files, env.GlobWarehouse("*", "*", "*", "*"))

	output := env.StartScript("printf '1\\n2\\n4\\n5\\n' | kyma-connect erase -c pipeline.yaml " + namespace +
		" --ids-from -").RequireSuccess()
	assert.Regexp(t, `Still live in the table, and still exists at the source.*\n  1 \(rows erased: 1\)`, output)
	assert.Regexp(t, `its delete is not replicated yet.*\n  2 \(rows erased: 0\)`, output)
	assert.Regexp(t, `Not live in the table, but still exists at the source.*\n  4 `, output)
	assert.Regexp(t, `Not found in the table.*\n  5\n`, output)
	assert.Empty(t, findInDirectory(env, "zz-old"))

	env.RunUntilCaughtUp()
	// Only erase reads this config, because a pipeline with key_fields needs a sharded cluster.
	env.Input["collection_options"] = fixture.Object{namespace: fixture.Object{"key_fields": []string{"userName"}}}
	env.WriteConfig("caught_up")
	startErase(env, namespace, "--field", "userName").RequireFailure("key_fields puts it in _id")
	assert.Regexp(t, `still exists at the source.*\n  {"userName":"new","_id":1} `,
		startErase(env, namespace, "--dry-run", "--id", `{_id: 1, userName: "new"}`).RequireSuccess())

	env.Input["url"] = "mongodb://" + fixture.ReserveClosedAddress(t) + "/" + env.DatabaseName +
		"?serverSelectionTimeoutMS=100"
	env.WriteConfig("caught_up")
	output = startErase(env, namespace, "--id", "2", "--id", "3").RequireSuccess()
	assert.Contains(t, output, "The source was not checked, so the documents may still exist there")
	assert.Regexp(t, `Still live in the table, so.*\n  3 `, output)
	assert.Contains(t, output, "2 (rows erased: 2)")
}

func TestEraseInSharedPartitionedTableBesidePipeline(t *testing.T) {
	env := fixture.New(t)
	useOwnTempDirectory(env)
	table := env.Namespace("all")
	env.Extent["table"] = table
	env.Extent["commit_interval"] = "1ms"
	env.Extent["iceberg_version"] = 3
	env.Extent["table_options"] = fixture.Object{table: fixture.Object{"partition_by": []string{"email"}}}
	env.InsertMany("a", `{"_id": 1, "email": "zz-deleted"}`,
		`{"_id": 2, "email": "zz-live"}`, `{"_id": 3, "email": "retained"}`)
	env.InsertMany("b", `{"_id": 1, "email": "retained"}`, `{"_id": 2, "email": "retained"}`)
	pipeline := env.StartPipeline()
	waitForCount := func(expected int) {
		pipeline.WaitUntil("the current-state table", func() (bool, any) {
			currentTable, err := env.LoadCurrentTable("all")
			return err == nil && len(currentTable.Rows) == expected, err
		})
	}
	waitForCount(5)
	env.DeleteMany("a", `{"_id": 1}`)
	waitForCount(4)
	insertedCount := 0
	runBesideInserts := func(args ...string) string {
		erasure := startErase(env, append([]string{env.Namespace("a")}, args...)...)
		for range 5 {
			env.InsertMany("b", bson.D{{Key: "_id", Value: 100 + insertedCount}, {Key: "email", Value: "retained"}})
			insertedCount++
			waitForCount(4 + insertedCount)
		}
		return erasure.RequireSuccess()
	}

	assert.Contains(t, runBesideInserts("--id", "1"), table+": rows erased: ")
	assert.Empty(t, findInDirectory(env, "zz-deleted"))
	require.NotEmpty(t, findInDirectory(env, "zz-live"))
	assert.Contains(t, runBesideInserts("--id", "2", "--field", "email"), "rows changed: 1")
	assert.Empty(t, findInDirectory(env, "zz-live"))
	pipeline.Terminate()
	fixture.AssertNoErrorLogged(t, pipeline.Output())
	assert.Equal(t, fmt.Sprintf("%d,%d", 4+insertedCount, 3+insertedCount),
		env.QueryValues("SELECT count(*), count(email) FROM "+env.ViewName("all")))
}

func TestEraseInFormat1(t *testing.T) {
	t.Parallel()
	shopFixture := restoreFormat1(t).selectDatabase(t, "shop")
	runErase := func(args ...string) string {
		return shopFixture.StartCommand(append([]string{"erase"}, args...)...).RequireSuccess()
	}
	assert.NotZero(t, shopFixture.loadTable("customers").GetRemovals().PurgedUntil)
	const countQuery = "SELECT count(*), sum(promoted) FROM shop.orders__changes"
	expectedCounts := shopFixture.QueryValues(countQuery)
	require.Contains(t, fmt.Sprint(shopFixture.formatHistory("orders")), "n/a")

	runErase("shop.orders", "--field", "demoted", "--field", "sparse")
	assert.NotRegexp(t, "demoted|sparse", fmt.Sprint(shopFixture.formatHistory("orders")))
	assert.Equal(t, expectedCounts, shopFixture.QueryValues(countQuery))
	deletedID := shopFixture.QueryValues("SELECT min(_id) FROM shop.orders__changes WHERE _kyma_op = 'delete'")
	assert.Contains(t, runErase("shop.orders", "--id", deletedID), "Erased completely.")
	assert.Equal(t, "0", shopFixture.QueryValues("SELECT count(*) FROM shop.orders__changes WHERE _id = "+deletedID))
	assert.Equal(t, "1", shopFixture.getFormat("orders"))
}
