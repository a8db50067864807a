package cli

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"
)

// buildCommandOptions returns the options that add the kyma-connect subcommands to the Benthos CLI.
func buildCommandOptions() (options []service.CLIOptFunc) {
	for _, command := range []*cli.Command{
		newInitCommand(), newDoctorCommand(), newQueryCommand(), newViewsCommand(), newStatusCommand(),
		newVerifyCommand(), newResyncCommand(), newCompactCommand(), newPositionCommand(), newEraseCommand(),
		newDropCommand(), newBackupCommand(), newRelocateCommand(),
	} {
		command.HideHelpCommand = true
		if findFlag(command, "config") != nil {
			command.Flags = append(command.Flags, newParserFlags()...)
		}
		options = append(options, service.CLIOptAddCommand(command))
	}
	return options
}

// wrapAction applies trailing flags, env files and templates, and then calls runCommand with a context that SIGINT or
// SIGTERM cancels.
func wrapAction(runCommand func(cliContext *cli.Context, args []string) error) cli.ActionFunc {
	return func(cliContext *cli.Context) error {
		args, err := applyTrailingFlags(cliContext)
		if err != nil {
			return err
		}
		if err := loadEnvFiles(cliContext); err != nil {
			return err
		}
		if err := loadTemplates(cliContext); err != nil {
			return err
		}
		ctx, cancel := signal.NotifyContext(cliContext.Context, os.Interrupt, syscall.SIGTERM)
		defer cancel()
		cliContext.Context = ctx
		return runCommand(cliContext, args)
	}
}

// applyTrailingFlags sets the flags that follow the first positional argument, which the flag parser ignores, and
// returns the positional arguments.
func applyTrailingFlags(cliContext *cli.Context) (args []string, err error) {
	for remainingArgs := cliContext.Args().Slice(); len(remainingArgs) > 0; {
		argument := remainingArgs[0]
		remainingArgs = remainingArgs[1:]
		if len(args) == 0 || !strings.HasPrefix(argument, "-") {
			args = append(args, argument)
			continue
		}
		name, value, hasInlineValue := strings.Cut(strings.TrimLeft(argument, "-"), "=")
		flag := findFlag(cliContext.Command, name)
		if flag == nil {
			return nil, fmt.Errorf("%s has no flag %q: see kyma-connect %[1]s --help", cliContext.Command.Name, name)
		}
		_, isBoolFlag := flag.(*cli.BoolFlag)
		switch {
		case hasInlineValue:
		case isBoolFlag:
			value = "true"
		case len(remainingArgs) == 0:
			return nil, fmt.Errorf("the flag %s needs a value", argument)
		default:
			value = remainingArgs[0]
			remainingArgs = remainingArgs[1:]
		}
		if err := cliContext.Set(flag.Names()[0], value); err != nil {
			return nil, fmt.Errorf("%s: %w", argument, err)
		}
	}
	return args, nil
}
