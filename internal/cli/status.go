package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
)

func newStatusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "Show each collection's phase, rows, lag and errors",
		Description: `The pipeline does not need to be running. A running pipeline with an http section
serves the same report at /v1/connectors/ID/status.

  kyma-connect status -c pipeline.yaml --json`,
		Flags: []cli.Flag{
			newConfigFlag(), newResourcesFlag(), &cli.BoolFlag{Name: "json", Usage: "print one JSON object"},
		},
		Action: wrapAction(runStatus),
	}
}

func runStatus(cliContext *cli.Context, args []string) error {
	if len(args) > 0 {
		return errors.New("status takes no arguments: pass the config file with -c")
	}
	config, err := loadPipelineConfig(cliContext)
	if err != nil {
		return err
	}
	report, err := readSavedReport(cliContext.Context, config)
	diskErr := checkDiskSpace(config)
	if err != nil {
		return errors.Join(diskErr, err)
	}
	addLiveStatus(cliContext.Context, config, &report)
	if diskErr != nil {
		report.MarkFailed(diskErr.Error())
	}
	if cliContext.Bool("json") {
		return json.NewEncoder(os.Stdout).Encode(report)
	}
	_, err = fmt.Print(report.FormatText())
	return err
}

func readSavedReport(ctx context.Context, config pipelineconfig.Config) (status.Report, error) {
	source, err := config.GetSource()
	if errors.Is(err, pipelineconfig.ErrNoSource) && config.HasOutput("kyma_extent") {
		return status.New(), nil
	} else if err != nil {
		return status.Report{}, err
	}
	state, err := openPipelineState(ctx, config, source)
	if err != nil {
		return status.Report{}, err
	}
	defer func() { _ = state.close(ctx) }()
	report, err := state.readReport(ctx)
	report.ID = cmp.Or(report.ID, config.InputLabel(), state.checkpointKey)
	return report, err
}
