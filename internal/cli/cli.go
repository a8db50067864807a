// Package cli is the kyma-connect command: the Benthos CLI with safer defaults, a nonzero exit code after a fatal
// error, and additional subcommands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/cache"
	_ "github.com/kyma-connect/kyma-connect/internal/base/gctuning" // for its effect
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

const defaultConfigPath = "kyma-connect.yaml"

// Main runs the command and returns its exit code. version may be empty.
func Main(version string) int {
	version = resolveVersion(version)
	if printHelpIfRequested(os.Args[1:], version) {
		return 0
	}
	registerTracers()
	exitCode := 1
	err := rejectUnknownCommand(os.Args[1:])
	if err == nil {
		exitCode, err = (&launcher{version: version}).runCLI(os.Args, buildCommandOptions()...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kyma-connect:", err)
		exitCode = max(exitCode, 1)
	}
	if exitCode != 0 {
		printKeySuggestions(os.Args[1:])
	}
	return exitCode
}

// launcher holds the state of one invocation of the Benthos CLI.
type launcher struct {
	version       string
	untilCaughtUp bool
	resourcePaths []string

	// stopPipeline stops Benthos and records the cause. Benthos itself cannot fail a running pipeline, and exits with
	// code 0 when it is stopped.
	stopPipeline     context.CancelCauseFunc
	readErrorHandler readErrorHandler
	// streams is nil unless the subcommand is streams.
	streams *streamSupervisor
	// display is nil until a pipeline has started.
	display *progressDisplay
}

func (l *launcher) runCLI(args []string, options ...service.CLIOptFunc) (int, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	l.stopPipeline = cancel
	l.readErrorHandler.stopPipeline = cancel
	exitCode, err := service.RunCLIToCode(ctx, append(options,
		service.CLIOptSetArgs(args...),
		service.CLIOptSetBinaryName("kyma-connect"),
		service.CLIOptSetProductName("kyma-connect"),
		service.CLIOptSetVersion(l.version, ""),
		service.CLIOptSetDefaultConfigPaths(defaultConfigPath),
		service.CLIOptSetMainSchemaFrom(func() *service.ConfigSchema { return newMainSchema(l.version) }),
		service.CLIOptAddTeeLogger(slog.New(&l.readErrorHandler)),
		service.CLIOptCustomRunFlags(nil, l.beforeConfigParse),
		service.CLIOptOnConfigParse(l.configurePipeline),
		service.CLIOptOnStreamStart(func(summary *service.RunningStreamSummary) error {
			if l.streams != nil {
				l.streams.attachManager(ctx, summary)
			}
			return nil
		}),
		compat.RedactLogs, // This option must follow CLIOptCustomRunFlags.
	)...)
	err = errors.Join(context.Cause(ctx), err)
	l.display.stop(err == nil && exitCode == 0)
	return exitCode, err
}

func (l *launcher) beforeConfigParse(cliContext *cli.Context) error {
	l.resourcePaths = getResourcePaths(cliContext)
	if err := loadTemplates(cliContext); err != nil {
		return err
	}
	switch cliContext.Command.Name {
	case "streams":
		l.streams = newStreamSupervisor()
		if len(l.resourcePaths) > 0 { // The watcher reloads resources without the config checks that streams get.
			return rejectWatcher(cliContext)
		}
	case "test":
		cache.IsolateState()
	case "run", "echo", cliContext.App.Name:
		return addOverrides(cliContext)
	}
	return nil
}

// configurePipeline is called once Benthos has read the config, and before any pipeline starts.
func (l *launcher) configurePipeline(parsedConfig *service.ParsedConfig) error {
	config, err := pipelineconfig.FromParsed(parsedConfig)
	if err != nil {
		return err
	}
	config = config.WithResources(l.resourcePaths)
	resources := parsedConfig.Resources()
	host := streamstate.GetHost(resources)
	host.UntilCaughtUp = l.untilCaughtUp
	host.OnStop = func(pipeline *streamstate.Pipeline, err error) {
		if pipeline.StreamID == "" {
			l.stopPipeline(err)
		} else {
			l.streams.stopStream(pipeline.StreamID)
		}
	}
	getConfig := func(*streamstate.Pipeline) (pipelineconfig.Config, bool) { return config, true }
	if l.streams != nil {
		l.streams.attachHost(config, resources)
		getConfig = l.streams.getConfig
	} else {
		l.readErrorHandler.isEnabled.Store(config.HasFileInput())
	}
	registerStatusEndpoints(resources, getConfig)
	l.display = startProgressDisplay(config, streamstate.GetPipeline(resources), resources.Logger())
	return shareConfig(config, resources)
}

// shareConfig rejects an unsafe config, and gives the components the settings that are outside of their own fields.
func shareConfig(config pipelineconfig.Config, resources *service.Resources) error {
	config.ShareDestination(resources)
	fields.SetWarehouseDefaults(resources, config.ListWarehouses())
	return configcheck.AdmitPipeline(config, streamstate.GetPipeline(resources), resources.Logger())
}

func newMainSchema(version string) *service.ConfigSchema {
	schema := service.GlobalEnvironment().FullConfigSchema(version, "")
	schema.SetFieldDefault("127.0.0.1:4195", "http", "address")
	schema.SetFieldDefault(map[string]any{"@service": "kyma-connect"}, "logger", "static_fields")
	return schema
}
