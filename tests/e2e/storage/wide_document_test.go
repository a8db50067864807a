//go:build linux

package storage

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// checkWideDocument replicates, verifies and queries a document whose object parentKey has keyCount keys.
func checkWideDocument(t *testing.T, env *fixture.Environment, parentKey, keyFormat string, keyCount int) {
	t.Helper()
	members := make(bson.D, keyCount)
	for i := range members {
		members[i] = bson.E{Key: fmt.Sprintf(keyFormat, i), Value: int32(i)}
	}
	env.InsertMany("c", bson.D{{Key: "_id", Value: 1}, {Key: parentKey, Value: members}, {Key: "total", Value: 7}})
	env.StartPipelineUntil("caught_up").RequireSuccessWithinRSS(fixture.MaxRSSBytes, "run")
	assert.Contains(t, env.StartVerify().RequireSuccessWithinRSS(fixture.MaxRSSBytes, "verify"), "ok (1 documents)")

	valuePattern := regexp.MustCompile(`[k_][0-9a-f]+":(\d+)`)
	earlyColumn := regexp.QuoteMeta(parentKey + "." + members[5].Key)
	if len(earlyColumn) > schema.MaxColumnNameBytes {
		earlyColumn = parentKey[:schema.MaxColumnNameBytes-len("_00000000")] + "_[0-9a-f]{8}"
	}
	for label, relation := range map[string]string{"query": env.ViewName("c"), "live": env.FormatLiveCall("c")} {
		command := env.StartCommand("query", "-c", "pipeline.yaml", "--format", "json", "FROM "+relation)
		row := command.RequireSuccessWithinRSS(fixture.MaxRSSBytes, label)
		require.Less(t, len(row), 2<<20+40*keyCount, "the row must not repeat parentKey for each key")
		require.Contains(t, row, `"total":7`, "the sibling has a column")
		require.Regexp(t, `"`+earlyColumn+`":5,`, row, "an early key has a column")
		values := map[string]bool{}
		for _, match := range valuePattern.FindAllStringSubmatch(row, -1) {
			values[match[1]] = true
		}
		require.Equal(t, keyCount, len(values), label) //nolint:testifylint // require.Len would print every value.
	}

	env.UpdateMany("c", `{}`, fmt.Sprintf(`{"$set": {"%s.%s": -1}}`, parentKey, members[keyCount-1].Key))
	env.StartVerify().RequireFailure("DIFFERS: 1 different", "in _kyma_dynamic")
}

func TestWideObjectWithLongParentKey(t *testing.T) {
	fixture.RunInBothFormats(t, func(t *testing.T, env *fixture.Environment) {
		env.Evolve["max_columns"] = 200
		if env.Input["format"] == "json" {
			// A streamed document promotes no field, so the view reads each field from _kyma_dynamic.
			env.RunUntilCaughtUp()
		}
		checkWideDocument(t, env, strings.Repeat("p", 1000), "k%x", 100_000)
	})
}

func TestMaskAfterFlattenIsRejectedForGroupedField(t *testing.T) {
	env := fixture.New(t)
	var visitsByIndex bson.D
	for index := range 300 {
		visitsByIndex = append(visitsByIndex, bson.E{Key: fmt.Sprint(index), Value: true})
	}
	profile := bson.M{"email": "SECRET", "visits": bson.M{strings.Repeat("k", 200): visitsByIndex}}
	env.InsertMany("c", bson.M{"_id": 1, "profile": profile})
	env.Input["format"] = "json"
	env.Overrides["pipeline"] = object{"processors": []object{
		{"kyma_flatten": object{"flatten_depth": 4, "id_maps": "columns"}},
		{"mutation": `root."profile.email" = deleted()`},
	}}
	output := env.StartPipelineUntil("caught_up").RequireFailure("message_errored", "before kyma_flatten")
	require.NotContains(t, output, "SECRET")
	require.Empty(t, findFileTypesContaining(env, "SECRET"))
	// The query fails if the pipeline stopped before it created the table.
	query := env.StartCommand("query", "FROM "+env.ViewName("c"))
	query.WaitForExit()
	require.NotContains(t, query.Output(), "SECRET")
}
