package storage

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestChangedFlattenSettingsAreRejected(t *testing.T) {
	env := fixture.New(t)
	env.InsertMany("c", `{"_id": 1, "a": {"b": 1}}`)
	env.RunUntilCaughtUp()
	env.InsertMany("c", `{"_id": 2, "a": {"b": 2}}`)
	env.Flatten["separator"] = "__"
	env.StartPipeline().RequireFailure("table_incompatible", `separator: "."`, "resync --reset-schema")
	delete(env.Flatten, "separator")
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")

	// A new table can have other settings.
	env.Flatten["separator"] = "__"
	env.Extent["table"] = env.Namespace("replacement")
	env.StartCommand("resync", "-c", env.WriteConfig("forever")).RequireSuccess()
	assert.Equal(t, "2,3", env.QueryValues("SELECT count(*), sum(a__b) FROM "+env.ViewName("replacement")))
}

func TestMissingTableTriggersSnapshot(t *testing.T) {
	env := fixture.New(t)
	env.Overrides["cache_resources"] = fixture.NewStateCache(env.JoinPath("state"))
	env.InsertSequence("c", 0, 3)
	env.RunUntilCaughtUp()
	require.NoError(t, os.RemoveAll(env.Warehouse))
	env.InsertMany("c", `{"_id": "later"}`)
	pipeline := env.StartPipeline()
	pipeline.WaitForLog(fixture.SnapshotCompletedLog)
	env.WaitForTableMatch(pipeline, "c")

	env.ExecuteCatalogSQL("DELETE FROM iceberg_tables")
	env.InsertMany("c", `{"_id": "after the drop"}`)
	pipeline.RequireFailure("table_incompatible", "was dropped")
	env.RunUntilCaughtUp()
	env.RequireTablesMatch("c")
}
