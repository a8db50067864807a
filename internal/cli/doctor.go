package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/cli/doctor"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck/tablecheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

func newDoctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "Check that a pipeline's source and warehouse are ready",
		Description: `Checks the config, reachability, TLS, the server's version and topology, the
user's privileges, post-images, the oplog window, and write access to the
warehouse. Then runs the startup checks of the run command: the source's identity,
the checkpoints, the dump or topics, and the existing tables.

Each failure is printed with its remedy and makes the exit code non-zero. The
command is safe to run while a pipeline is running, and writes nothing to MongoDB.
It creates the warehouse, so run it as the same OS user as the pipeline.

  kyma-connect doctor -c pipeline.yaml`,
		Flags:  []cli.Flag{newConfigFlag(), newResourcesFlag()},
		Action: wrapAction(runDoctor),
	}
}

func runDoctor(cliContext *cli.Context, args []string) error {
	if len(args) > 0 {
		return errors.New("doctor takes no argument: pass the config file with -c")
	}
	config, err := readConfigFile(cliContext)
	if err != nil {
		return err
	}
	config, _ = configcheck.PrepareForRun(config, nil, getResourcePaths(cliContext))
	path := cmp.Or(getConfigFlag(cliContext), defaultConfigPath)
	report := doctor.NewReport(os.Stdout)
	warehouses, warehouseErr := config.ListDistinctWarehouses()
	inputs, inputErr := config.ListSources()
	errs := append(configcheck.RunChecks(config, nil), warehouseErr, inputErr, lintConfig(cliContext))
	var sources []doctor.Source
	for _, input := range inputs {
		source, err := newDoctorSource(input)
		errs = append(errs, err)
		if err == nil {
			sources = append(sources, source)
		}
	}
	report.RecordConfigResult(path, errs)
	var collections []change.Namespace
	for _, source := range sources {
		collections = append(collections, report.CheckSource(cliContext.Context, source)...)
	}
	for _, warehouseConfig := range warehouses {
		report.CheckWarehouse(cliContext.Context, warehouseConfig)
	}
	if report.SkipIfFailed("components") {
		return report.PrintSummary()
	}
	preflight, componentErr := runPreflight(cliContext.Context, config)
	collections = append(collections, preflight.dumpCollections...)
	tableErr := checkTables(cliContext.Context, config, collections)
	preflight.recordChecks(report, tableErr)
	err = errors.Join(configcheck.CheckInputFiles(config), componentErr)
	report.RecordResult("components", "all can be constructed", err)
	if config.HasOutput("kyma_extent") {
		var possibleErr error
		if tableErr == nil {
			possibleErr = tablecheck.CheckPossibleTables(cliContext.Context, config, collections)
		}
		report.RecordTables(tableErr, possibleErr)
		report.RecordArchives(tablecheck.CheckArchives(cliContext.Context, config, collections))
		report.CheckTempDirectory()
	}
	return report.PrintSummary()
}

// lintConfig lints the config file and its resource files.
func lintConfig(cliContext *cli.Context) error {
	resourceFiles, err := service.Globs(service.OSFS(), getResourcePaths(cliContext)...)
	errs := []error{err}
	for _, file := range append(resourceFiles, cmp.Or(getConfigFlag(cliContext), defaultConfigPath)) {
		errs = append(errs, lintFile(file)...)
	}
	return errors.Join(errs...)
}

func lintFile(path string) (errs []error) {
	configYAML, err := os.ReadFile(path)
	if err != nil {
		return []error{err}
	}
	lints, err := newMainSchema("").NewStreamConfigLinter().LintYAML(configYAML)
	for _, lint := range lints {
		errs = append(errs, fmt.Errorf("%s, line %d: %s", path, lint.Line, lint.What))
	}
	return append(errs, err)
}

func newDoctorSource(input pipelineconfig.Source) (source doctor.Source, err error) {
	source.IsStreaming = input.Snapshot != "only"
	source.RequiresPostImages = input.FullDocument == "post_image" || input.PreImages
	source.IgnoresPostImages = input.FullDocument == "lookup"
	if source.Address, err = input.ParseAddress(); err == nil {
		source.Selection, err = input.BuildSelection(source.Address)
	}
	return source, err
}

// checkTables checks the existing tables that config writes. collections lists what its inputs are known to read.
func checkTables(ctx context.Context, config pipelineconfig.Config, collections []change.Namespace) error {
	if config.HasInput("mongo_cdc") || len(collections) > 0 {
		return tablecheck.CheckForCollections(ctx, config, collections)
	}
	return tablecheck.CheckForUnknownCollections(ctx, config)
}
