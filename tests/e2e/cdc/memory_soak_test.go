//go:build soak && linux

package cdc

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func requireBoundedMemory(pipeline *fixture.Process) {
	pipeline.T.Helper()
	peakBytes, ok := pipeline.ReadPeakRSS()
	require.True(pipeline.T, ok, "the pipeline has exited")
	pipeline.T.Logf("peak memory: %d MB", peakBytes/1e6)
	assert.Less(pipeline.T, peakBytes, fixture.MaxRSSBytes)
}

// newRandomTextGenerator returns a function that generates a field with size bytes of incompressible text.
func newRandomTextGenerator(size int) func(int) bson.D {
	random := rand.NewChaCha8([32]byte{})
	return func(int) bson.D {
		randomBytes := make([]byte, size*3/4)
		_, _ = random.Read(randomBytes)
		return fixture.NewSingleFieldDocument("text", base64.StdEncoding.EncodeToString(randomBytes))
	}
}

func waitForRowsSynced(env *fixture.Environment, pipeline *fixture.Process, expectedCount int) {
	env.T.Helper()
	pipeline.WaitUntil(fmt.Sprint("a total rows_synced of ", expectedCount), func() (bool, any) {
		rowCount := 0.0
		for _, collection := range env.ReadStatus()["collections"].([]any) {
			rowCount += collection.(object)["rows_synced"].(float64)
		}
		return int(rowCount) == expectedCount, rowCount
	})
}

// Each case replicates several times as much data as fixture.MaxRSSBytes.
func TestMemorySoak(t *testing.T) {
	server := fixture.StartReplicaSet(t, "memory", "--oplogSize", "8192")
	t.Run("snapshot and stream of 16 MB documents", func(t *testing.T) {
		env := fixture.NewOnServer(t, server)
		newLargeField := newRandomTextGenerator(16_000_000)
		for i := range 40 {
			env.InsertGenerated("c", i, 1, newLargeField)
		}
		pipeline := env.StartPipeline()
		waitForRowsSynced(env, pipeline, 40)
		for i := range 40 {
			env.InsertGenerated("c", 40+i, 1, newLargeField)
		}
		waitForRowsSynced(env, pipeline, 80)
		requireBoundedMemory(pipeline)
	})
	t.Run("300 collections", func(t *testing.T) {
		env := fixture.NewOnServer(t, server)
		for i := range 300 {
			env.InsertGenerated(fmt.Sprint("c", i), 0, 1000, newRandomTextGenerator(4000))
		}
		pipeline := env.StartPipeline()
		waitForRowsSynced(env, pipeline, 300_000)
		requireBoundedMemory(pipeline)
	})
	t.Run("a blocked output, and a backlog in 40 databases", func(t *testing.T) {
		env := fixture.NewOnServer(t, server)
		env.Input["include_databases"] = []string{env.DatabaseName + "_*"}
		env.Input["pool_size"] = 100
		insertIntoDatabases := func(firstID, count int) {
			for i := range 40 {
				database := server.Client.Database(fmt.Sprint(env.DatabaseName, "_", i))
				documents := fixture.NewDocuments(firstID, count, newRandomTextGenerator(8000))
				env.RequireNoError(database.Collection("c").InsertMany(t.Context(), documents))
			}
		}
		insertIntoDatabases(0, 1)
		env.RunUntilCaughtUp()
		insertIntoDatabases(1, 4000)
		// The ack of the first batch is delayed by 20 s, during which max_in_flight_bytes is exhausted.
		env.Processors = []any{fixture.NewSleepProcessor(`count("batches") == 1`, "20s")}
		pipeline := env.StartPipeline()
		waitForRowsSynced(env, pipeline, 40*4001)
		requireBoundedMemory(pipeline)
	})
}
