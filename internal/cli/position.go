package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

func newPositionCommand() *cli.Command {
	return &cli.Command{
		Name:      "position",
		Usage:     "Print the source's current position, for a backfill",
		ArgsUsage: "[URL]",
		Description: `Run this command just before mongodump starts. Set the result as as_of of
mongo_dump, and as start_at of mongo_cdc with snapshot: never. The two inputs then
cover every change, regardless of which runs first.

  kyma-connect position -c pipeline.yaml
  kyma-connect position mongodb://localhost:27017/shop`,
		Flags:  []cli.Flag{newConfigFlag(), newResourcesFlag()},
		Action: wrapAction(runPosition),
	}
}

func runPosition(cliContext *cli.Context, args []string) error {
	var source pipelineconfig.Source
	switch len(args) {
	case 0:
		config, err := loadPipelineConfig(cliContext)
		if err != nil {
			return err
		}
		if source, err = config.GetSource(); err != nil {
			return err
		}
	case 1:
		source.URL = args[0]
	default:
		return errors.New("position takes -c FILE, or one URL")
	}
	hasIncludeList := len(source.IncludeCollections)+len(source.IncludeDatabases) > 0
	if address, err := source.ParseAddress(); err == nil && address.Database() == "" && !hasIncludeList {
		source.IncludeDatabases = []string{"*"}
	}
	mongoClient, sourceSelection, err := source.Connect()
	if err != nil {
		return err
	}
	defer mongoClient.Close(cliContext.Context)
	position, err := mongoClient.GetCurrentPosition(cliContext.Context, sourceSelection)
	if err != nil {
		return mongoClient.Address.ClassifyFinalError(err)
	}
	_, err = fmt.Println(position)
	return err
}
