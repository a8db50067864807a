package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
)

// secretInput emits one document with the value "secret". The value is concatenated, so that it is not in the config.
const secretInput = `input: {generate: {mapping: 'root.card = "sec" + "ret"', count: 1, interval: ""}}` + "\n"

// runCLI runs configYAML in the Benthos CLI until its input ends, and returns the log messages.
func runCLI(t *testing.T, configYAML string, options ...service.CLIOptFunc) (logMessages []string) {
	t.Helper()
	logPath := filepath.Join(t.TempDir(), "log")
	configYAML += fmt.Sprintf("\n%slogger: {level: all, format: json, file: {path: %q}}", cliRootConfig, logPath)
	exitCode, err := service.RunCLIToCode(newTimeoutContext(t), append([]service.CLIOptFunc{
		service.CLIOptSetArgs("benthos", "run", writeFile(t, "config.yaml", configYAML)),
		service.CLIOptCustomRunFlags(nil, func(*cli.Context) error { return nil }),
	}, options...)...)
	require.NoError(t, err)
	require.Zero(t, exitCode)
	logContent, err := os.ReadFile(logPath)
	require.NoError(t, err)
	for line := range strings.Lines(string(logContent)) {
		var record struct {
			Message string `json:"msg"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &record))
		logMessages = append(logMessages, record.Message)
	}
	return logMessages
}

func TestRedactLogsRemovesDocumentValues(t *testing.T) {
	for name, processorYAML := range map[string]string{
		"mapping":       `{mapping: "root = this.card.number()"}`,
		"jq":            `{jq: {query: ".card | tonumber"}}`,
		"switch check":  `{switch: [{check: "this.card.number() > 1", processors: [{noop: {}}]}]}`,
		"interpolation": `{sleep: {duration: "${! this.card.number() }"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			configYAML := secretInput + "pipeline: {processors: [" + processorYAML + "]}\noutput: {drop: {}}"
			require.Contains(t, strings.Join(runCLI(t, configYAML), "\n"), "secret", "the log without redaction")
			redactedLog := strings.Join(runCLI(t, configYAML, compat.RedactLogs), "\n")
			assert.NotContains(t, redactedLog, "secret")
			assert.Contains(t, redactedLog, redact.Placeholder)
		})
	}
}

func TestRedactLogsExemptsLogProcessor(t *testing.T) {
	logMessages := runCLI(t, secretInput+`
pipeline: {processors: [{log: {level: DEBUG, message: "card ${! this.card }"}}]}
output: {drop: {}}`, compat.RedactLogs)
	assert.Contains(t, logMessages, "card secret")
}

// flakyOutput fails its first Connect and its first Write.
type flakyOutput struct{ connectCount, writeCount int }

func (o *flakyOutput) Connect(context.Context) error {
	o.connectCount++
	if o.connectCount == 1 {
		return errors.New("connect error text")
	}
	return nil
}

func (o *flakyOutput) Write(context.Context, *service.Message) error {
	o.writeCount++
	if o.writeCount == 1 {
		return errors.New("write error text")
	}
	return nil
}

func (*flakyOutput) Close(context.Context) error { return nil }

func TestRedactLogsPreservesConnectErrorsAndErrorsOfOwnOutputs(t *testing.T) {
	for outputName, preservesWriteError := range map[string]bool{"kyma_extent": true, "third_party": false} {
		t.Run(outputName, func(t *testing.T) {
			environment := service.NewEnvironment()
			require.NoError(t, environment.RegisterOutput(outputName, service.NewConfigSpec(),
				func(*service.ParsedConfig, *service.Resources) (service.Output, int, error) {
					return &flakyOutput{}, 1, nil
				}))
			configYAML := secretInput + "output: {" + outputName + ": {}}"
			logMessages := runCLI(t, configYAML, service.CLIOptSetEnvironment(environment), compat.RedactLogs)
			log := strings.Join(logMessages, "\n")
			assert.Contains(t, log, "connect error text")
			assert.Equal(t, preservesWriteError, strings.Contains(log, "write error text"), log)
		})
	}
}

func TestParseReadFailureMatchesLogOfFileInput(t *testing.T) {
	path := writeFile(t, "input.jsonl", strings.Repeat("x", 100_000))
	configYAML := fmt.Sprintf("input: {file: {paths: [%q], scanner: {lines: {}}}}\noutput: {drop: {}}", path)
	var causes []string
	for _, logMessage := range runCLI(t, configYAML, compat.RedactLogs) {
		if cause, isReadFailure := compat.ParseReadFailure(logMessage); isReadFailure {
			causes = append(causes, cause)
		}
	}
	assert.Equal(t, []string{"bufio.Scanner: token too long"}, causes)
}

// This is the contract test of base/redact, which matches the error types and the error text of Benthos.
func TestRedactErrorRecognizesBenthosErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "secret", http.StatusForbidden)
	}))
	defer server.Close()
	for _, testCase := range []struct{ name, processorYAML, expectedComponent, expectedError string }{
		{
			"type error", `{label: mask, mapping: "root = this.card.floor()"}`,
			`mapping "mask" at pipeline.processors.0`,
			"failed assignment (line 1): expected number value, got string from field `this.card`",
		},
		{
			"type mismatch of an operator", `{mapping: "root = this.card + 1"}`,
			"mapping at pipeline.processors.0",
			"failed assignment (line 1): cannot add types string and number",
		},
		{
			"error that quotes a value", `{mapping: "root = this.card.number()"}`,
			"mapping at pipeline.processors.0",
			"failed assignment (line 1): field `this.card`: " + redact.Placeholder,
		},
		{
			"error without a component annotation", `{jq: {query: ".card | tonumber"}}`,
			"at pipeline.processors.0", redact.Placeholder,
		},
		{
			"HTTP status", fmt.Sprintf(`{http: {url: %q, retries: 0, timeout: %s}}`, server.URL, testTimeout),
			"", "HTTP status 403",
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			redactedErrs := make(chan error, 1)
			environment := newProbeEnvironment(t, func(*service.Resources) {}, func(msg *service.Message) {
				redactedErrs <- redact.Error(msg.GetError())
			})
			pipelineYAML := "pipeline: {processors: [" + testCase.processorYAML + ", {probe: {}}]}\n"
			configYAML := secretInput + pipelineYAML + "output: {drop: {}}"
			runCLI(t, configYAML, service.CLIOptSetEnvironment(environment), compat.RedactLogs)
			require.Len(t, redactedErrs, 1)
			var safeErr *redact.SafeError
			require.ErrorAs(t, <-redactedErrs, &safeErr)
			assert.Equal(t, testCase.expectedComponent, safeErr.Component)
			assert.EqualError(t, safeErr, testCase.expectedError)
		})
	}
}
