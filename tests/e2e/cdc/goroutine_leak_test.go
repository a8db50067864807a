package cdc

import (
	"os"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	_ "github.com/kyma-connect/kyma-connect/cache"
	_ "github.com/kyma-connect/kyma-connect/input"
	_ "github.com/kyma-connect/kyma-connect/output"
	_ "github.com/kyma-connect/kyma-connect/processor"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// heartbeatListenerFunction runs in a new goroutine for each heartbeat of the test's own MongoDB client. A client that
// the pipeline leaked is still detected, by its monitor goroutines.
const heartbeatListenerFunction = "go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology.(*contextDoneListener).Listen"

// The pipeline runs in the test process, so that goleak can inspect its goroutines. The test is not parallel, because
// goleak would also report the goroutines of concurrent tests.
func TestStoppedPipelineLeaksNoGoroutines(t *testing.T) {
	for _, format := range fixture.MessageFormats {
		t.Run(format, func(t *testing.T) {
			env := fixture.NewOnServer(t, fixture.SharedServer)
			env.Input["format"] = format
			env.Extent["history_retention"] = "1h"
			env.Overrides["logger"] = object{"level": "warn"}
			env.InsertSequence("c", 0, 100)
			configYAML, err := os.ReadFile(env.WriteConfig("forever"))
			require.NoError(t, err)
			ignoreExistingGoroutines := goleak.IgnoreCurrent()

			builder := service.NewStreamBuilder()
			require.NoError(t, builder.SetYAML(string(configYAML)))
			stream, err := builder.Build()
			require.NoError(t, err)
			runResult := make(chan error, 1)
			go func() { runResult <- stream.Run(t.Context()) }()
			waitForRowCount := func(description string, expectedCount int) {
				t.Helper()
				fixture.WaitUntil(t, description, func() (bool, any) {
					rowCount := env.CountRows("c")
					return rowCount == expectedCount, rowCount
				})
			}
			waitForRowCount("100 snapshot rows and a truncate record", 101)
			env.InsertSequence("c", 100, 100)
			waitForRowCount("100 more rows from the change stream", 201)

			require.NoError(t, stream.StopWithin(fixture.Timeout))
			require.NoError(t, <-runResult)
			fixture.WaitUntil(t, "the pipeline's goroutines to exit", func() (bool, any) {
				err := goleak.Find(ignoreExistingGoroutines, goleak.IgnoreTopFunction(heartbeatListenerFunction))
				return err == nil, err
			})
			env.RequireTablesMatch("c")
		})
	}
}
