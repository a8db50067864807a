package cdc

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func setPostImages(env *fixture.Environment, isEnabled bool) {
	env.T.Helper()
	env.RunDatabaseCommand(fmt.Sprintf(`{"collMod": "c", "changeStreamPreAndPostImages": {"enabled": %t}}`, isEnabled))
}

// writeBalances changes the balance of one document to each of balances, at distinct times.
func writeBalances(env *fixture.Environment, balances ...int) {
	env.T.Helper()
	for _, balance := range balances {
		startMillis := time.Now().UnixMilli()
		fixture.WaitUntil(env.T, "the next millisecond", func() (bool, any) {
			return time.Now().UnixMilli() > startMillis, nil
		})
		env.UpdateMany("c", `{"_id": "account"}`, fmt.Sprintf(`{"$set": {"balance": %d}}`, balance))
	}
}

// balanceRow is a row of the history. Its times are in Unix milliseconds.
type balanceRow struct {
	Balance        int   `json:"balance"`
	EventMillis    int64 `json:"event_millis"`
	ObservedMillis int64 `json:"observed_millis"`
}

func parseBalanceRows(t *testing.T, output string) (rows []balanceRow) {
	t.Helper()
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "{") {
			var row balanceRow
			require.NoError(t, json.Unmarshal([]byte(line), &row))
			rows = append(rows, row)
		}
	}
	return rows
}

// checkBalanceHistory changes a balance from 100 to 50, 0 and 900 while the pipeline is stopped. readHistory runs the
// pipeline, and returns the rows in order.
func checkBalanceHistory(t *testing.T, env *fixture.Environment, hasImages bool, readHistory func() []balanceRow) {
	t.Helper()
	env.RunDatabaseCommand(`{"create": "c"}`)
	setPostImages(env, hasImages)
	env.RunUntilCaughtUp()
	env.InsertMany("c", `{"_id": "account", "balance": 100}`)
	writeBalances(env, 50, 0, 900)

	rows := readHistory()
	require.Len(t, rows, 4)
	expectedBalances := []int{100, 900, 900, 900}
	if hasImages {
		expectedBalances = []int{100, 50, 0, 900}
	}
	lastWriteMillis := rows[3].EventMillis
	require.Less(t, rows[2].EventMillis, lastWriteMillis)
	for i, row := range rows {
		assert.Equal(t, expectedBalances[i], row.Balance, "row %d", i)
		if hasImages || i == 0 {
			assert.Equal(t, row.EventMillis, row.ObservedMillis, "row %d", i)
		} else {
			assert.GreaterOrEqual(t, row.ObservedMillis, lastWriteMillis, "row %d", i)
		}
	}
}

func runWithAndWithoutImages(t *testing.T, test func(t *testing.T, env *fixture.Environment, hasImages bool)) {
	t.Helper()
	for name, hasImages := range map[string]bool{"post-images": true, "lookups": false} {
		t.Run(name, func(t *testing.T) {
			fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) { test(t, env, hasImages) })
		})
	}
}

func TestBalanceHistoryInMetadata(t *testing.T) {
	runWithAndWithoutImages(t, func(t *testing.T, env *fixture.Environment, hasImages bool) {
		const mapping = `root.balance = this.balance
root.event_millis = @kyma_event_at.ts_unix_milli()
root.observed_millis = @kyma_observed_at.ts_unix_milli()`
		env.Overrides["pipeline"] = object{"processors": []object{{"kyma_expand": object{}}, {"mapping": mapping}}}
		env.Overrides["output"] = object{"stdout": object{}}
		env.Overrides["logger"] = object{"level": "error"}
		checkBalanceHistory(t, env, hasImages, func() []balanceRow {
			return parseBalanceRows(t, env.RunUntilCaughtUp())
		})
	})
}

func TestBalanceHistoryInTable(t *testing.T) {
	runWithAndWithoutImages(t, func(t *testing.T, env *fixture.Environment, hasImages bool) {
		checkBalanceHistory(t, env, hasImages, func() []balanceRow {
			env.RunUntilCaughtUp()
			sql := "SELECT balance, epoch_ms(_kyma_event_at) AS event_millis, " +
				"epoch_ms(_kyma_observed_at) AS observed_millis FROM " + env.ViewName("c__changes") +
				" WHERE _kyma_pk = 'account' ORDER BY _kyma_lsn"
			return parseBalanceRows(t, env.RunQuery("json", sql))
		})
	})
}

func TestPostImagesAreToggledWhilePipelineRuns(t *testing.T) {
	checkPostImageToggle(t, fixture.New(t))
}

// checkPostImageToggle starts from a checkpoint of full_document: lookup. It also runs on a sharded cluster.
func checkPostImageToggle(t *testing.T, env *fixture.Environment) {
	t.Helper()
	env.InsertMany("c", `{"_id": "account", "n": 1}`, `{"_id": "large", "n": 9000}`)
	env.Input["full_document"] = "lookup"
	env.RunUntilCaughtUp()
	delete(env.Input, "full_document")
	pipeline := env.StartPipeline()
	// A lookup cannot return the first version of a transaction.
	for round, isEnabled := range []bool{false, true, false, true} {
		setPostImages(env, isEnabled)
		env.RunTransaction(func(ctx context.Context) (_ any, err error) {
			for version := 1; version <= 2 && err == nil; version++ {
				update := bson.M{"$set": bson.M{"balance": 10*(round+1) + version}}
				_, err = env.Collection("c").UpdateOne(ctx, bson.M{"_id": "account", "n": 1}, update)
			}
			return nil, err
		})
		env.WaitForTableMatch(pipeline, "c")
	}
	// The post-image and the update description of these events exceed 16 MiB together.
	for _, size := range []int{9 << 20, 31 << 19} {
		update := bson.M{"$set": bson.M{"text": strings.Repeat("x", size)}}
		env.RequireNoError(env.Collection("c").UpdateOne(t.Context(), bson.M{"_id": "large", "n": 9000}, update))
	}
	env.WaitForTableMatch(pipeline, "c")
	pipeline.Terminate()
	assert.NotContains(t, pipeline.Output(), "Snapshotting")
	assert.Equal(t, "12 12 21 22 32 32 41 42", env.QueryValues(
		"SELECT string_agg(balance, ' ' ORDER BY _kyma_lsn) FROM "+env.ViewName("c__changes")))
}

func TestStreamResumesAfterSplitEventWithoutItsImage(t *testing.T) {
	env := newChangeEventEnvironment(t)
	env.Overrides["pipeline"] = object{"processors": []object{{"mapping": `root._id = this._id
root.size = (this.fullDocument.s | "").length()`}}}
	env.InsertMany("c", `{"_id": 1}`)
	env.RunUntilCaughtUp()
	update := bson.M{"$set": bson.M{"s": strings.Repeat("a", 9_000_000)}}
	env.InsertMany("c", bson.M{"_id": 2, "padding": strings.Repeat("x", 1_000_000)})
	env.RequireNoError(env.Collection("c").UpdateByID(t.Context(), 2, update))
	events := readEventFields(env, "size", "_id")
	require.Len(t, events, 2)
	token := regexp.MustCompile(`^\[9000000,{"_data":"(\w+2B0204)"`).FindStringSubmatch(events[1])
	require.NotNil(t, token, "expected the token of a second fragment: %s", events[1])

	// The next cursor requests no post-images, so the server does not split the checkpoint's event.
	env.SetCheckpointToken(token[1])
	env.InsertMany("c", `{"_id": 3, "s": "x"}`)
	assert.Equal(t, []string{"[1]"}, readEventFields(env, "size"))
}
