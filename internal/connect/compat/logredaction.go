package compat

import (
	"cmp"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
)

const benthosModule = "github.com/redpanda-data/benthos/v4"

// RedactLogs is a service.CLIOptFunc that removes document values from the log lines of built-in components. It must
// follow CLIOptCustomRunFlags.
//
// Benthos logs the error of a failed mapping, check or interpolation, which quotes the value. Its public API can only
// add a second logger, so RedactLogs replaces the first through the CLI's internal options, before any resource is
// built.
func RedactLogs(builder *service.CLIOptBuilder) {
	options := reflect.ValueOf(getUnexportedField(reflect.ValueOf(builder), "opts")).Elem()
	// The type of a mock manager's logger is the only public reference to the internal logger interface.
	installLogRedaction(options, (service.MockResourcesOptFn)(nil))
}

func installLogRedaction[Manager interface{ Logger() L }, L benthosLogger[L]](options reflect.Value, _ func(Manager)) {
	beforeConfig := options.FieldByName("CustomRunExtractFn").Addr().Interface().(*func(*cli.Context) error)
	onLoggerInit := options.FieldByName("OnLoggerInit").Addr().Interface().(*func(L) (L, error))
	originalBeforeConfig := *beforeConfig
	// RunCLIToCode overwrites OnLoggerInit after it has applied all options.
	*beforeConfig = func(cliContext *cli.Context) error {
		addTeeLogger := *onLoggerInit
		*onLoggerInit = func(logger L) (L, error) { return addTeeLogger(newRedactingLogger(logger, "")) }
		return originalBeforeConfig(cliContext)
	}
}

// benthosLogger has the methods of L, which is the internal logger interface of Benthos.
type benthosLogger[L any] interface {
	WithFields(fields map[string]string) L
	With(keyValues ...any) L
	Fatal(format string, args ...any)
	Error(format string, args ...any)
	Warn(format string, args ...any)
	Info(format string, args ...any)
	Debug(format string, args ...any)
	Trace(format string, args ...any)
}

type redactingLogger[L benthosLogger[L]] struct {
	logger L
	// configPath is the config path of the component that owns this logger, or empty.
	configPath string
}

func newRedactingLogger[L benthosLogger[L]](logger L, configPath string) L {
	return any(&redactingLogger[L]{logger, configPath}).(L)
}

func (l *redactingLogger[L]) WithFields(fields map[string]string) L {
	configPath := cmp.Or(strings.TrimPrefix(fields["path"], "root."), l.configPath)
	return newRedactingLogger(l.logger.WithFields(fields), configPath)
}

func (l *redactingLogger[L]) With(keyValues ...any) L {
	return newRedactingLogger(l.logger.With(keyValues...), l.configPath)
}

func (l *redactingLogger[L]) Fatal(format string, args ...any) {
	l.logger.Fatal(format, redactArguments(format, args)...)
}

func (l *redactingLogger[L]) Error(format string, args ...any) {
	l.logger.Error(format, redactArguments(format, args)...)
}

func (l *redactingLogger[L]) Warn(format string, args ...any) {
	l.logger.Warn(format, redactArguments(format, args)...)
}

func (l *redactingLogger[L]) Info(format string, args ...any) {
	l.logger.Info(format, redactArguments(format, args)...)
}

func (l *redactingLogger[L]) Debug(format string, args ...any) {
	if format == "Processor failed: %v" {
		if err, ok := args[0].(error); ok {
			redact.RecordOrigin(err, l.configPath)
		}
	}
	l.logVerbose(l.logger.Debug, format, args)
}

func (l *redactingLogger[L]) Trace(format string, args ...any) {
	l.logVerbose(l.logger.Trace, format, args)
}

// logVerbose also redacts strings: at the debug and trace levels, built-in processors log payloads and error texts.
func (l *redactingLogger[L]) logVerbose(logFunc func(string, ...any), format string, args []any) {
	args = redactArguments(format, args)
	if !strings.Contains(l.configPath, "processor") {
		logFunc(format, args...)
		return
	}
	// The log processor is exempt, since the user configures what it prints.
	if caller := findLogCaller(); !isMessageHandler(caller) || path.Base(caller.File) == "processor_log.go" {
		logFunc(format, args...)
		return
	}
	if len(args) == 0 {
		logFunc(redact.Placeholder)
		return
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if _, isString := arg.(string); isString {
			args[i] = "(redacted)"
		}
	}
	logFunc(format, args...)
}

// redactArguments returns args with errors and payloads redacted, if the caller is a part of Benthos that handles
// messages.
func redactArguments(format string, args []any) []any {
	if !slices.ContainsFunc(args, isErrorOrPayload) || isSafeLogLine(format, args) {
		return args
	}
	if !isMessageHandler(findLogCaller()) {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case error:
			args[i] = redact.Error(arg)
		case []byte:
			args[i] = "(redacted)"
		}
	}
	return args
}

func isErrorOrPayload(arg any) bool {
	switch arg.(type) {
	case error, []byte:
		return true
	}
	return false
}

// isSafeLogLine reports whether a log line is about a connection error, or about an error of a kyma-connect
// output. Neither quotes a document value.
func isSafeLogLine(format string, args []any) bool {
	if strings.HasPrefix(format, "Failed to send message to %v") {
		return args[0] == "kyma_extent" || args[0] == "kafka"
	}
	return strings.HasPrefix(format, "Failed to connect to ")
}

// findLogCaller returns the innermost stack frame that belongs to no logger.
func findLogCaller() runtime.Frame {
	var programCounters [16]uintptr
	frames := runtime.CallersFrames(programCounters[:runtime.Callers(1, programCounters[:])])
	for {
		frame, hasMoreFrames := frames.Next()
		isLogger := path.Base(frame.File) == "logredaction.go" ||
			strings.HasPrefix(frame.Function, benthosModule+"/internal/log.") ||
			strings.HasPrefix(frame.Function, benthosModule+"/public/service.(*Logger).")
		if !isLogger || !hasMoreFrames {
			return frame
		}
	}
}

// packagesWithoutMessages are the packages of Benthos whose errors concern configs, connections and shutdown.
var packagesWithoutMessages = []string{
	"internal/api", "internal/cli", "internal/component/input", "internal/component/metrics", "internal/config",
	"internal/manager", "internal/stream",
}

// isMessageHandler reports whether caller is in a package of Benthos that may have a message's content.
func isMessageHandler(caller runtime.Frame) bool {
	function, isBenthos := strings.CutPrefix(caller.Function, benthosModule+"/")
	return isBenthos && !slices.ContainsFunc(packagesWithoutMessages, func(name string) bool {
		return strings.HasPrefix(function, name)
	})
}
