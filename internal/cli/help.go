package cli

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
)

const helpText = `kyma-connect replicates MongoDB collections into Apache Iceberg tables.

Quick start:
  kyma-connect init mongodb://localhost:27017/shop > kyma-connect.yaml
  kyma-connect run
  kyma-connect query 'SELECT count(*) FROM shop.orders'

Pipelines:
  init      Generate a pipeline config for a MongoDB database
  doctor    Check that a pipeline's source and warehouse are ready
  run       Run a pipeline: ./kyma-connect.yaml, or the file given
  streams   Run multiple pipelines, and add and remove them over HTTP

Queries:
  query     Run SQL on the tables, or directly on MongoDB
  views     Print the current-state views for DuckDB, Spark or Trino

Operations:
  status    Show each collection's phase, rows, lag and errors
  verify    Compare the tables with the source, value by value
  position  Print the source's current position, for a backfill

Tables:
  resync    Take a new snapshot of collections, or reset their schema
  compact   Merge extents, or purge superseded and deleted rows
  erase     Permanently remove documents' earlier versions, or a field's values
  drop      Drop a collection's tables, with their files and their state
  backup    Copy the warehouse, with its checkpoints, to another location
  relocate  Make a warehouse that was moved or copied usable

Config tools from Benthos:
  lint, test, list, create, echo, blobl, template

kyma-connect COMMAND --help describes a command; --version prints the version.
`

var commandNames = []string{
	"init", "doctor", "run", "streams", "query", "views", "status", "verify", "resync", "compact", "position",
	"erase", "drop", "backup", "relocate",
	"lint", "test", "list", "create", "echo", "blobl", "template", "studio", "help",
}

// resolveVersion returns linkerVersion or, if that is empty, the module version that go install recorded.
func resolveVersion(linkerVersion string) string {
	if buildInfo, ok := debug.ReadBuildInfo(); ok && buildInfo.Main.Version != "(devel)" {
		linkerVersion = cmp.Or(linkerVersion, buildInfo.Main.Version)
	}
	return cmp.Or(linkerVersion, "dev")
}

// printHelpIfRequested prints the help or the version if args request nothing else, and reports whether it did.
func printHelpIfRequested(args []string, version string) bool {
	cli.AppHelpTemplate = helpText
	if len(args) == 1 && slices.Contains([]string{"--version", "-v", "version"}, args[0]) {
		fmt.Printf("kyma-connect %s (%s, %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		return true
	}
	// Without a config, Benthos would copy stdin to stdout.
	if _, err := os.Stat(defaultConfigPath); len(args) == 0 && err != nil {
		fmt.Print(helpText)
		return true
	}
	return false
}

// rejectUnknownCommand returns an error with a spelling suggestion for an unknown subcommand. Benthos would print the
// entire help instead.
func rejectUnknownCommand(args []string) error {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") || slices.Contains(commandNames, args[0]) {
		return nil
	}
	hint := suggest.FormatHint(args[0], commandNames)
	if strings.HasSuffix(args[0], ".yaml") || strings.HasSuffix(args[0], ".yml") {
		hint = " Did you mean run " + args[0] + "?"
	}
	return fmt.Errorf("there is no command %q.%s See kyma-connect --help", args[0], hint)
}
