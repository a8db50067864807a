package compat_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
)

const testTimeout = time.Minute

// cliRootConfig must be in the config of each run of the Benthos CLI. One second after shutdown_timeout, which is 20s
// by default, the CLI calls os.Exit, even if it has long returned.
const cliRootConfig = "http: {enabled: false}\nshutdown_timeout: 24h\n"

func writeFile(t *testing.T, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func newTimeoutContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

// probeProcessor passes each message unchanged to inspect.
type probeProcessor struct{ inspect func(*service.Message) }

func (p probeProcessor) Process(_ context.Context, msg *service.Message) (service.MessageBatch, error) {
	p.inspect(msg)
	return service.MessageBatch{msg}, nil
}

func (probeProcessor) Close(context.Context) error { return nil }

// newProbeEnvironment returns an environment with a processor named probe, which calls onConstruct in its constructor
// and inspect on each message.
func newProbeEnvironment(
	t *testing.T, onConstruct func(*service.Resources), inspect func(*service.Message),
) *service.Environment {
	t.Helper()
	environment := service.NewEnvironment()
	newProbe := func(_ *service.ParsedConfig, resources *service.Resources) (service.Processor, error) {
		onConstruct(resources)
		return probeProcessor{inspect}, nil
	}
	require.NoError(t, environment.RegisterProcessor("probe", service.NewConfigSpec(), newProbe))
	return environment
}

// runStream runs configYAML until its input ends.
func runStream(t *testing.T, builder *service.StreamBuilder, configYAML string) {
	t.Helper()
	require.NoError(t, builder.SetYAML("http: {enabled: false}\nlogger: {level: none}\n"+configYAML))
	stream, err := builder.Build()
	require.NoError(t, err)
	require.NoError(t, stream.Run(newTimeoutContext(t)))
}

func TestGetStreamIDIsEmptyForMockResources(t *testing.T) {
	assert.Empty(t, compat.GetStreamID(service.MockResources()))
}

// closeCountingOutput discards messages, and counts the calls of Close.
type closeCountingOutput struct{ closeCount *atomic.Int64 }

func (closeCountingOutput) Connect(context.Context) error { return nil }

func (closeCountingOutput) Write(context.Context, *service.Message) error { return nil }

func (o closeCountingOutput) Close(context.Context) error {
	o.closeCount.Add(1)
	return nil
}

func TestStreamManagerFindsAndStopsStream(t *testing.T) {
	streamIDs := make(chan string, 1)
	environment := newProbeEnvironment(t,
		func(resources *service.Resources) { streamIDs <- compat.GetStreamID(resources) },
		func(*service.Message) {})
	var closeCount atomic.Int64
	require.NoError(t, environment.RegisterOutput("close_counter", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.Output, int, error) {
			return closeCountingOutput{&closeCount}, 1, nil
		}))
	rootConfigPath := writeFile(t, "root.yaml", cliRootConfig+"logger: {level: none}")
	streamConfigPath := writeFile(t, "orders.yaml", `
input: {generate: {mapping: "root = 1", interval: 1h}}
pipeline: {threads: 1, processors: [{probe: {}}]}
output: {close_counter: {}}`)
	ctx, cancel := context.WithCancel(newTimeoutContext(t))
	defer cancel()
	hasStarted := false
	checkManager := func(summary *service.RunningStreamSummary) error {
		defer cancel()
		hasStarted = true
		manager := compat.NewStreamManager(summary)
		_, exists := manager.FindStream("unknown")
		assert.False(t, exists)
		stream, exists := manager.FindStream("orders")
		require.True(t, exists)
		sameStream, _ := manager.FindStream("orders")
		isSameInstance := stream == sameStream
		assert.True(t, isSameInstance)
		assert.Contains(t, stream.GetRawConfig()["input"], "generate")
		require.Zero(t, closeCount.Load())
		require.NoError(t, stream.Stop(ctx))
		// After a hard stop, Benthos does not wait for the output's Close method.
		isClosed := func() bool { return closeCount.Load() == 1 }
		assert.Eventually(t, isClosed, testTimeout, time.Millisecond, "Stop closes the components")
		_, exists = manager.FindStream("orders")
		assert.True(t, exists, "a stopped stream stays listed")
		return nil
	}
	_, err := service.RunCLIToCode(ctx,
		service.CLIOptSetArgs("benthos", "streams", "-o", rootConfigPath, streamConfigPath),
		service.CLIOptSetEnvironment(environment),
		service.CLIOptOnStreamStart(checkManager))
	require.NoError(t, err)
	require.True(t, hasStarted)
	require.Len(t, streamIDs, 1)
	assert.Equal(t, "orders", <-streamIDs)
}

func TestRegisterEndpointAddsRoute(t *testing.T) {
	registerRoute := func(resources *service.Resources) {
		assert.Empty(t, compat.GetStreamID(resources))
		compat.RegisterEndpoint(resources, "/probe", "", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusTeapot)
		})
	}
	builder := newProbeEnvironment(t, registerRoute, func(*service.Message) {}).NewStreamBuilder()
	mux := http.NewServeMux()
	builder.SetHTTPMux(mux)
	runStream(t, builder, `
input: {generate: {mapping: "root = 1", count: 1, interval: ""}}
pipeline: {threads: 1, processors: [{probe: {}}]}
output: {drop: {}}`)
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/probe", nil))
	assert.Equal(t, http.StatusTeapot, response.Code)
}

func TestInputHookRunsOnceForEachMessageInReadOrder(t *testing.T) {
	type ordinalKey struct{}
	const messageCount = 200
	var hookCallCount, inspectedCount atomic.Int64
	environment := newProbeEnvironment(t, func(*service.Resources) {}, func(msg *service.Message) {
		payload, _ := msg.AsBytes()
		assert.Equal(t, string(payload), msg.Context().Value(ordinalKey{}))
		inspectedCount.Add(1)
	})
	addOrdinal := func(ctx context.Context) context.Context {
		return context.WithValue(ctx, ordinalKey{}, strconv.FormatInt(hookCallCount.Add(1), 10))
	}
	require.NoError(t, environment.RegisterOtelTracerProvider("hook", service.NewConfigSpec(),
		func(*service.ParsedConfig) (trace.TracerProvider, error) {
			return compat.NewInputHookTracer(addOrdinal), nil
		}))
	runStream(t, environment.NewStreamBuilder(), fmt.Sprintf(`
input: {generate: {mapping: "root = counter()", count: %d, interval: ""}}
pipeline: {threads: 4, processors: [{probe: {}}]}
output: {drop: {}}
tracer: {hook: {}}`, messageCount))
	assert.EqualValues(t, messageCount, hookCallCount.Load())
	assert.EqualValues(t, messageCount, inspectedCount.Load())
}

func TestListAssignments(t *testing.T) {
	for _, testCase := range []struct {
		name, mapping string
		target        compat.AssignmentTarget
		path          []string
	}{
		{"entire payload", "root = 1", compat.PayloadTarget, nil},
		{"field", "root.a.b = 1", compat.PayloadTarget, []string{"a", "b"}},
		{"conditional field", "if this.x { root.a = 1 }", compat.PayloadTarget, []string{"a"}},
		{"metadata key", "meta table = 1", compat.MetadataTarget, []string{"table"}},
		{"all metadata", "meta = {}", compat.MetadataTarget, nil},
		{"variable", "let total = 1", compat.VariableTarget, []string{"total"}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			executor, err := bloblang.Parse(testCase.mapping)
			require.NoError(t, err)
			assignments := compat.ListAssignments(executor)
			require.Len(t, assignments, 1)
			assert.Equal(t, testCase.target, assignments[0].Target)
			assert.Equal(t, fmt.Sprint(testCase.path), fmt.Sprint(assignments[0].Path))
		})
	}
}

func TestIsRejectErroredMatchesNackOfRejectErrored(t *testing.T) {
	builder := service.NewStreamBuilder()
	require.NoError(t, builder.SetLoggerYAML("level: none"))
	require.NoError(t, builder.AddProcessorYAML(`mapping: 'root = throw("failed")'`))
	require.NoError(t, builder.AddOutputYAML("reject_errored: {drop: {}}"))
	produce, err := builder.AddProducerFunc()
	require.NoError(t, err)
	builder.SetHTTPMux(http.NewServeMux())
	stream, err := builder.Build()
	require.NoError(t, err)
	ctx := newTimeoutContext(t)
	runErr := make(chan error, 1)
	go func() { runErr <- stream.Run(ctx) }()

	nackErr := produce(ctx, service.NewMessage([]byte("{}")))
	require.NoError(t, stream.Stop(ctx))
	require.NoError(t, <-runErr)
	require.Error(t, nackErr)
	assert.True(t, compat.IsRejectErrored(nackErr), "nack error: %v", nackErr)
	assert.False(t, compat.IsRejectErrored(errors.New("failed")))
}
