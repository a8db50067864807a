package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

func newConfigFlag() cli.Flag {
	return &cli.StringFlag{Name: "config", Aliases: []string{"c"}, Usage: "read the pipeline config from `FILE`"}
}

func newResourcesFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name: "resources", Aliases: []string{"r"}, Usage: "read additional resources from `FILE`",
	}
}

// newParserFlags returns the other flags of the run command that affect how a config is parsed.
func newParserFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{
			Name: "set", Aliases: []string{"s"}, Usage: "override a field of the config: `PATH=VALUE`",
		},
		&cli.StringSliceFlag{
			Name: "env-file", Aliases: []string{"e"}, Usage: "import variables from the dotenv `FILE`",
		},
		&cli.StringSliceFlag{
			Name: "templates", Aliases: []string{"t"}, Usage: "import the component template in `FILE`",
		},
	}
}

// loadEnvFiles applies the -e flags that follow a kyma-connect subcommand. Benthos applies all other -e flags.
func loadEnvFiles(cliContext *cli.Context) error {
	paths, err := service.Globs(service.OSFS(), getOwnSliceFlag(cliContext, "env-file")...)
	if err != nil {
		return fmt.Errorf("--env-file: %w", err)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("--env-file: %w", err)
		}
		variables, err := service.ParseEnvFile(content)
		if err != nil { // err is discarded because it can contain a secret.
			return fmt.Errorf("--env-file %s: expected NAME=VALUE on each line", path)
		}
		for name, value := range variables {
			if err := os.Setenv(name, value); err != nil {
				return fmt.Errorf("--env-file %s: %w", path, err)
			}
		}
	}
	return nil
}

// loadTemplates applies the -t flags before and after the subcommand.
func loadTemplates(cliContext *cli.Context) error {
	var globs []string
	for _, commandContext := range slices.Backward(cliContext.Lineage()) {
		globs = append(globs, getOwnSliceFlag(commandContext, "templates")...)
	}
	return pipelineconfig.LoadTemplates(globs)
}

// getOwnSliceFlag returns the values of a flag at one level of the command line, without those of the outer levels.
func getOwnSliceFlag(commandContext *cli.Context, name string) []string {
	if commandContext.Command == nil || findFlag(commandContext.Command, name) == nil {
		return nil
	}
	return commandContext.StringSlice(name)
}

func findFlag(command *cli.Command, name string) cli.Flag {
	for _, flag := range command.Flags {
		if slices.Contains(flag.Names(), name) {
			return flag
		}
	}
	return nil
}

// getSliceFlag returns the values of a flag after the subcommand or, if there are none, before it.
func getSliceFlag(cliContext *cli.Context, name string) []string {
	for _, commandContext := range cliContext.Lineage() {
		if values := commandContext.StringSlice(name); len(values) > 0 {
			return values
		}
	}
	return nil
}

func getResourcePaths(cliContext *cli.Context) []string { return getSliceFlag(cliContext, "resources") }

// getConfigFlag returns the value of -c, given before or after the subcommand.
func getConfigFlag(cliContext *cli.Context) (path string) {
	for _, commandContext := range cliContext.Lineage() {
		path = cmp.Or(path, commandContext.String("config"))
	}
	return path
}

// loadPipelineConfig calls readConfigFile and adds the resources of -r. It returns an error unless every component is
// identified.
func loadPipelineConfig(cliContext *cli.Context) (pipelineconfig.Config, error) {
	config, err := readConfigFile(cliContext)
	if err != nil {
		return config, err
	}
	config = config.WithResources(getResourcePaths(cliContext))
	if config.Err() != nil {
		return config, fmt.Errorf("%s: %w", cmp.Or(getConfigFlag(cliContext), defaultConfigPath), config.Err())
	}
	return config, nil
}

// readConfigFile reads the config file of -c, or defaultConfigPath, and applies --set.
func readConfigFile(cliContext *cli.Context) (pipelineconfig.Config, error) {
	config, err := pipelineconfig.Read(cmp.Or(getConfigFlag(cliContext), defaultConfigPath))
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%w: pass the config file with -c", err)
	}
	return config.WithOverrides(getSliceFlag(cliContext, "set")), err
}

// buildRunArguments returns the command line that runs the config that loadPipelineConfig reads. It omits -e and -t,
// because their variables and templates are already loaded in this process.
func buildRunArguments(cliContext *cli.Context) []string {
	arguments := []string{"kyma-connect", "run"}
	for _, name := range []string{"resources", "set"} {
		for _, value := range getSliceFlag(cliContext, name) {
			arguments = append(arguments, "--"+name, value)
		}
	}
	return append(arguments, cmp.Or(getConfigFlag(cliContext), defaultConfigPath))
}
