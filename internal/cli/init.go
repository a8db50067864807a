package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/cli/scaffold"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func newInitCommand() *cli.Command {
	return &cli.Command{
		Name:      "init",
		Usage:     "Generate a pipeline config for a MongoDB database",
		ArgsUsage: "URL",
		Description: `Connects to URL and prints a pipeline config, with comments that give the size of
each collection and list those that cannot be streamed. If URL has no database,
the pipeline reads every database that the user can read. The config omits the
password and reads it from MONGO_PASSWORD. init also reads that variable if URL
has a user but no password. The secrets of --catalog and --property are omitted
too, and a comment names their variables.

  kyma-connect init mongodb://localhost:27017/shop > kyma-connect.yaml
  kyma-connect init mongodb://localhost:27017/shop --warehouse s3://lake/shop`,
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name: "warehouse", Value: "./warehouse",
				Usage: "store the tables in `DIR`, a directory or an object store's URL",
			},
			&cli.StringFlag{Name: "catalog", Usage: "use the catalog at `URL`", DefaultText: "a local SQLite file"},
			&cli.GenericFlag{
				Name: "property", Value: &repeatedFlagValue{},
				Usage: "set a property of the store or catalog: `NAME=VALUE`",
			},
			&cli.StringFlag{
				Name:  "tls",
				Value: client.TLSAuto,
				Usage: "TLS mode: auto (required except on loopback), required or disabled",
			},
		},
		Action: wrapAction(runInit),
	}
}

func runInit(cliContext *cli.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("init takes one URL, in quotes: kyma-connect init 'mongodb://localhost:27017/shop'")
	}
	warehouseConfig, err := applyCatalogFlags(cliContext, warehouse.Config{Location: cliContext.String("warehouse")})
	if err != nil {
		return err
	}
	options := scaffold.Options{TLS: cliContext.String("tls"), Warehouse: warehouseConfig}
	if !slices.Contains([]string{client.TLSAuto, client.TLSRequired, client.TLSDisabled}, options.TLS) {
		return fmt.Errorf("--tls must be auto, required or disabled, got %q", options.TLS)
	}
	configYAML, err := scaffold.GeneratePipeline(cliContext.Context, args[0], options)
	if err == nil {
		_, err = fmt.Print(configYAML)
	}
	return err
}
