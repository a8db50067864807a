package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

// addOverrides appends the overrides of configcheck.PrepareForRun to the --set flag. It runs before Benthos reads the
// config, and ignores errors in the file, which Benthos reports.
func addOverrides(cliContext *cli.Context) error {
	config, _ := pipelineconfig.Read(cmp.Or(cliContext.Args().First(), getConfigFlag(cliContext), defaultConfigPath))
	var inheritedOverrides []string
	if len(cliContext.StringSlice("set")) == 0 && len(cliContext.Lineage()) > 1 {
		// Setting --set on the subcommand shadows the values of the root command, so they are copied.
		inheritedOverrides = cliContext.Lineage()[1].StringSlice("set")
	}
	userOverrides := slices.Concat(inheritedOverrides, cliContext.StringSlice("set"))
	config, addedOverrides := configcheck.PrepareForRun(config, userOverrides, getResourcePaths(cliContext))
	if err := rejectWatcher(cliContext); err != nil && config.HasKymaComponent() {
		return err
	}
	for _, override := range slices.Concat(inheritedOverrides, addedOverrides) {
		if err := cliContext.Set("set", override); err != nil {
			return err
		}
	}
	return nil
}

// rejectWatcher returns an error if the --watcher flag is set.
func rejectWatcher(cliContext *cli.Context) error {
	hasWatcher := func(commandContext *cli.Context) bool { return commandContext.Bool("watcher") }
	if !slices.ContainsFunc(cliContext.Lineage(), hasWatcher) {
		return nil
	}
	return fatal.New(fatal.BadConfig,
		errors.New("--watcher would apply an edit unchecked, so a failed mask could expose unmasked values"),
		"Omit --watcher, and restart the pipeline after an edit. The pipeline resumes from its checkpoint.")
}
