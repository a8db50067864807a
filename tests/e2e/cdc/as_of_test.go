package cdc

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// recordTime returns a time that is after every earlier write and before every later one, by at least a millisecond.
func recordTime(t *testing.T) string {
	t.Helper()
	point := time.Now().Add(5 * time.Millisecond)
	fixture.WaitUntil(t, "a later millisecond", func() (bool, any) { return time.Since(point) > time.Millisecond, nil })
	return point.Format(time.RFC3339Nano)
}

func startAsOfQuery(env *fixture.Environment, point, sql string) *fixture.Process {
	return env.StartCommand("query", "-c", env.WriteConfig(""), "--format", "csv", "--as-of", point, sql)
}

// requireBalanceAsOf returns the warnings of the query.
func requireBalanceAsOf(env *fixture.Environment, point string, expected int) string {
	env.T.Helper()
	query := startAsOfQuery(env, point, "SELECT balance FROM "+env.ViewName("c")+" WHERE _id = 'account'")
	output := strings.TrimSuffix(query.RequireSuccess(), query.Stderr.String())
	require.Equal(env.T, fmt.Sprintf("balance\n%d\n", expected), output, "as of %s", point)
	return query.Stderr.String()
}

func TestAsOfShowsNoLaterValue(t *testing.T) {
	for name, hasImages := range map[string]bool{"post-images": true, "lookups": false} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			env.InsertMany("c", `{"_id": "account", "balance": 100}`)
			setPostImages(env, hasImages)
			env.RunUntilCaughtUp()
			beforeUpdates := recordTime(t)
			writeBalances(env, 50)
			betweenUpdates := recordTime(t)
			writeBalances(env, 0, 900)
			env.RunUntilCaughtUp()

			assert.Empty(t, requireBalanceAsOf(env, beforeUpdates, 100))
			if hasImages {
				assert.Empty(t, requireBalanceAsOf(env, betweenUpdates, 50))
			} else {
				assert.Contains(t, requireBalanceAsOf(env, betweenUpdates, 100), "lookups may have skipped versions")
			}
			env.StartCompact("--purge").RequireSuccess()
			startAsOfQuery(env, betweenUpdates, "FROM "+env.ViewName("c")).RequireFailure("was purged up to")
			assert.Empty(t, requireBalanceAsOf(env, recordTime(t), 900))
		})
	}
}

func TestAsOfReadsHistoryBeforeSchemaReset(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": "account", "balance": 100}`)
	env.RunUntilCaughtUp()
	beforeReset := recordTime(t)
	writeBalances(env, 50)
	env.StartResync("--reset-schema", env.Namespace("c")).RequireSuccess()
	requireBalanceAsOf(env, beforeReset, 100)
	assert.Empty(t, requireBalanceAsOf(env, recordTime(t), 50))

	startAsOfQuery(env, beforeReset, "FROM "+env.FormatLiveCall("c")).RequireFailure("cannot be used with --as-of")
	startAsOfQuery(env, "yesterday", "SELECT 1").RequireFailure(`--as-of: "yesterday" is not a time`)
}
