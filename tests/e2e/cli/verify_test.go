package cli

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// stoppedPipelineNote is part of the output of verify if there are differences and no pipeline is running.
const stoppedPipelineNote = "not running"

func TestVerifyReportsNoConcurrentDeleteAsExtra(t *testing.T) {
	env := fixture.New(t)
	// A batch of rechecks is limited in bytes. With keys of 8 KiB, the documents that are never deleted exceed it.
	const documentCount, maxDeleteCount = 7000, 1000
	formatID := func(index int) string { return fmt.Sprintf("%-8192d", index) }
	var documents []any
	for index := range documentCount {
		documents = append(documents, bson.M{"_id": formatID(index), "n": index})
	}
	env.InsertMany("c", documents...)
	env.Input["exclude_fields"] = []string{"n"}
	pipeline := env.StartPipeline()
	pipeline.WaitForLog(fixture.SnapshotCompletedLog + env.Namespace("c"))
	// verify reads a config without exclude_fields, so every row differs from its document in the field n.
	delete(env.Input, "exclude_fields")
	env.WriteConfig("forever")

	ctx, stopDeleting := context.WithCancel(t.Context())
	var deleteGroup errgroup.Group
	deleteGroup.Go(func() error {
		for index := range maxDeleteCount {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(20 * time.Millisecond):
			}
			if _, err := env.Collection("c").DeleteOne(t.Context(), bson.M{"_id": formatID(index)}); err != nil {
				return err
			}
		}
		return nil
	})
	verifyCommand := env.StartVerify()
	verifyCommand.WaitForExit()
	stopDeleting()
	require.NoError(t, deleteGroup.Wait())
	assert.Regexp(t, `DIFFERS: \d{4} different \(`, verifyCommand.RequireFailure("were not rechecked"))
}

func TestVerifyListsDifferences(t *testing.T) {
	env := fixture.New(t)
	env.InsertGenerated("c", 0, 300, func(i int) bson.D {
		return bson.D{
			{Key: "n", Value: i}, {Key: "user", Value: fixture.NewSingleFieldDocument("name", "x")},
			{Key: "tags", Value: bson.A{1, "a"}},
		}
	})
	env.InsertMany("c", `{"_id": "1", "rare": 1}`)
	env.InsertSequence("dropped", 0, 30)
	env.InsertSequence("same", 0, 2)
	env.CreateView("view", "c")
	env.RunUntilCaughtUp()
	output := env.StartVerify().RequireSuccess()
	assert.Contains(t, output, env.DatabaseName+".c: ok (301 documents)\n")
	assert.Contains(t, output, env.DatabaseName+".view: skipped")

	env.InsertMany("c", `{"_id": {"k": 1.5}}`)
	env.DeleteMany("c", `{"_id": 1}`)
	env.UpdateMany("c", `{"_id": 2}`, `{"$set": {"n": "2", "user.name": "SECRET"}}`)
	env.UpdateMany("c", `{"_id": 3}`, `{"$set": {"tags": ["a", 1]}}`)
	env.UpdateMany("c", `{"_id": 4}`, `{"$rename": {"n": "m"}}`)
	env.UpdateMany("c", `{"_id": "1"}`, `{"$inc": {"rare": 1}}`)
	env.DropCollection("dropped")
	env.InsertMany("new", `{"_id": 1}`)
	expectedDifferences := env.Namespace("c") + `: DIFFERS: 1 missing, 1 extra, 4 different (301 documents)
  missing    object "{\"k\":1.5}"
  extra      number "1"
  different  number "2"  in n, user.name
  different  number "3"  in tags
  different  number "4"  in m, n
  different  string "1"  in rare
  The pipeline is ` + stoppedPipelineNote
	output = env.StartVerify().RequireFailure(expectedDifferences,
		".dropped: DIFFERS: 30 extra (not on the source)", "10 more are not listed",
		".new: DIFFERS: 1 missing", "3 of 4 collections differ")
	assert.NotContains(t, output, "SECRET")

	assert.Equal(t, env.Namespace("same")+": ok (2 documents)\n", env.StartVerify(env.Namespace("s*")).RequireSuccess())
	env.StartVerify(env.Namespace("same"), env.Namespace("sane")).
		RequireFailure("no collection that matches " + env.Namespace("sane"))
	env.RunUntilCaughtUp()
	assert.Contains(t, env.StartVerify().RequireSuccess(), ".dropped: ok (not on the source)")
}

func TestVerifyEveryTypeAndLayout(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct{ input, flatten, evolve object }{
		"defaults": {},
		"json": {
			input:   object{"format": "json"},
			flatten: object{"flatten_depth": 0, "separator": "__", "decimal128_mode": "string"},
		},
		"overflow": {
			flatten: object{"flatten_depth": 1, "column_names": "portable", "legacy_uuid": "csharp"},
			evolve:  object{"max_columns": 30},
		},
		"classic": {
			flatten: object{"arrays": "json", "decimal128_mode": "auto"},
			evolve:  object{"on_conflict": "demote"},
		},
		"pinned": {evolve: object{
			"infer_typed_strings": true,
			"columns":             object{"real": "decimal", "text": "dynamic", "time": "date", "Text": "long"},
		}},
		"packed": {
			input:   object{"exclude_fields": []string{"text", "list.b"}},
			flatten: object{"mode": "packed"},
			evolve:  object{"columns": object{"int": "long"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			generator := oracle.NewGenerator(11)
			maps.Copy(env.Input, testCase.input)
			maps.Copy(env.Flatten, testCase.flatten)
			maps.Copy(env.Evolve, testCase.evolve)
			const batchSize = 600
			for _, firstID := range []int{0, batchSize} {
				var documents []any
				for index := range batchSize {
					documents = append(documents, generator.Document(generator.ID(firstID+index)))
				}
				env.InsertMany("c", documents...)
				env.RunUntilCaughtUp()
			}
			assert.Contains(t, env.StartVerify().RequireSuccess(), "ok (1200 documents)")

			// verify rechecks each difference by key, so this tests the lookup for every _id type.
			env.UpdateMany("c", `{}`, `{"$set": {"changed": 1}}`)
			env.StartVerify().RequireFailure("DIFFERS: 1200 different (")
		})
	}
}

func TestVerifyTypedStrings(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		newTypedStrings := func(i int) bson.D {
			return bson.D{
				{Key: "price", Value: fmt.Sprint(i, ".50")},
				{Key: "day", Value: "2027-01-02"},
				{Key: "at", Value: "2027-01-02T03:04:05+01:00"},
			}
		}
		env.Evolve["infer_typed_strings"] = true
		env.InsertMany("c", `{"_id": "no fields"}`)
		env.RunUntilCaughtUp()
		env.InsertGenerated("c", 0, 5, newTypedStrings) // Five documents are below the promotion threshold.
		env.RunUntilCaughtUp()
		env.InsertGenerated("c", 5, 200, newTypedStrings)
		env.RunUntilCaughtUp()
		require.True(t, env.ReadTable("c").Field("price").Coerces)
		env.StartVerify().RequireSuccess()
		env.UpdateMany("c", `{"_id": 100}`, `{"$set": {"price": "100.5"}}`)
		env.StartVerify().RequireFailure("DIFFERS: 1 different", "in price%text")
	})
}

func TestVerifyWithConcurrentWrites(t *testing.T) {
	env := fixture.New(t)
	const orderCount = 3000
	require.NoError(t, shop.Load(t.Context(), env.Collection("orders"), 0, orderCount))
	env.InsertSequence("lossy", 0, 3)
	env.Input["format"] = "json"
	// The pipeline drops a delete. The config that verify reads does not contain the filter.
	env.Processors = []any{fixture.NewFilterProcessor(`@kyma_op == "delete" && @collection == "lossy"`)}
	pipeline := env.StartPipeline()
	pipeline.WaitForLog(fixture.SnapshotCompletedLog + env.Namespace("orders"))
	pipeline.WaitForLog(fixture.SnapshotCompletedLog + env.Namespace("lossy"))
	env.Processors = nil
	env.WriteConfig("forever")
	env.DeleteMany("lossy", `{"_id": 1}`)
	defer env.StartOrderWrites(orderCount)()

	output := env.StartVerify().RequireFailure(
		".orders: ok (", ".lossy: DIFFERS: 1 extra (2 documents)\n  extra      number \"1\"\n", "1 of 2 collections")
	assert.NotContains(t, output, stoppedPipelineNote)
}

func TestVerifyWaitsForBlockedPipeline(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1}`)
	setBlocked := env.AddBlockingProcessor()
	env.RunUntilCaughtUp()
	setBlocked(true)
	pipeline := env.StartPipeline()
	env.UpdateMany("c", `{}`, `{"$set": {"n": 1}}`)
	pipeline.WaitForLog(fixture.BlockedBatchLog)
	pipeline.WaitUntil("the status to report a running pipeline", func() (bool, any) {
		report := env.ReadStatus()
		return report["running"] == true, report
	})
	env.Processors = nil
	env.WriteConfig("forever")
	env.StartVerify("--wait", "300ms").
		RequireFailure("c: UNDECIDED", "1 keys do not match yet: the pipeline is running but behind")
	verifyCommand := env.StartVerify()
	setBlocked(false)
	verifyCommand.RequireSuccess()
}

func TestVerifyViewsAndTimeSeries(t *testing.T) {
	env := fixture.New(t)
	env.Input["snapshot"] = "only"
	env.InsertMany("c", `{"_id": 1, "tags": ["a", "b"]}`, `{"_id": 2, "tags": ["c"]}`)
	env.CreateView("unwound", "c", `{"$unwind": "$tags"}`)
	env.CreateTimeSeries("series")
	env.InsertMany("series", `{"_id": 1, "at": {"$date": "2027-01-02T00:00:00Z"}, "n": 1.5}`)
	env.StartPipeline().RequireSuccess()
	output := env.StartVerify().RequireSuccess()
	assert.Contains(t, output, ".unwound: ok (3 documents)")
	assert.Contains(t, output, ".series: ok (1 documents)")
	env.UpdateMany("c", `{"_id": 1}`, `{"$push": {"tags": "d"}}`)
	env.StartVerify(env.Namespace("unwound")).RequireFailure("DIFFERS: 1 missing", `{\"_id\":1,\"row\":3}`)
}

func TestVerifyWithProcessors(t *testing.T) {
	env := fixture.New(t)
	env.Input["format"] = "json"
	env.InsertSequence("c", 0, 10)
	env.Processors = []any{object{"mutation": "root.n = deleted()"}}
	env.RunUntilCaughtUp()
	assert.Contains(t, env.StartVerify().RequireSuccess(), "Values are not comparable, since mutation may change them")
	env.InsertMany("c", `{"_id": "new"}`)
	env.StartVerify().RequireFailure("DIFFERS: 1 missing (")

	env.Processors = append(env.Processors, object{"mapping": `root = if @kyma_pk == "new" { deleted() }`})
	env.RunUntilCaughtUp()
	assert.Contains(t, env.StartVerify().RequireSuccess(), "1 documents have no row")
	env.DeleteMany("c", `{"_id": 1}`)
	env.StartVerify().RequireFailure("DIFFERS: 1 extra (")

	mask := object{"kyma_map": object{"collections": []string{env.Namespace("masked")}, "mapping": "root.n = 0"}}
	env.Processors = append(env.Processors, mask)
	env.InsertSequence("masked", 0, 3)
	env.RunUntilCaughtUp()
	env.Processors = []any{mask}
	env.WriteConfig("forever") // The pipeline is not run, because it would take a new snapshot of c.
	env.StartVerify().RequireFailure(".c: DIFFERS: 1 missing, 9 different", ".masked: ok as far as it is comparable",
		"since kyma_map may")

	env.Processors = []any{object{"mutation": `meta collection = "other"`}}
	env.WriteConfig("forever")
	env.StartVerify().RequireFailure("not comparable: mutation may change its keys", "nothing was compared")
}

func TestVerifySharedTable(t *testing.T) {
	env := fixture.New(t)
	env.Extent["table"] = `${! @database }.${! @collection.split("_").index(0) }`
	for i := range 3 {
		env.InsertGenerated(fmt.Sprint("events_", i), 0, 5+i, func(int) bson.D {
			return fixture.NewSingleFieldDocument("of", i)
		})
	}
	env.RunUntilCaughtUp()
	expected := fmt.Sprintf("%[1]s.events_2 in %[1]s.events: ok (7 documents)", env.DatabaseName)
	assert.Contains(t, env.StartVerify().RequireSuccess(), expected)
	env.DropCollection("events_0")
	env.UpdateMany("events_1", `{"_id": 1}`, `{"$set": {"of": 2}}`)
	env.StartVerify().RequireFailure("DIFFERS: 5 extra (not on the source)", "DIFFERS: 1 different (6 documents)",
		"ok (7 documents)")
	env.RunUntilCaughtUp()
	env.StartVerify().RequireSuccess()

	env.Overrides["output"] = object{"switch": object{"cases": []object{
		{"check": `@collection == "events_1"`, "output": object{"kyma_extent": env.Extent}},
		{"output": object{"kyma_extent": object{
			"warehouse": env.Warehouse, "table": `${! @database }.${! @kyma_op }`,
		}}},
	}}}
	env.WriteConfig("forever")
	output := env.StartVerify().RequireSuccess()
	assert.Contains(t, output, ".events: ok (6 documents)")
	assert.Contains(t, output, ".events_2: not comparable: the output")
}
