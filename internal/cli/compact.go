package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
)

func newCompactCommand() *cli.Command {
	return &cli.Command{
		Name:      "compact",
		Usage:     "Merge a table's files or, with --purge, delete its history",
		ArgsUsage: "[TABLE...]",
		Description: `Runs a full pass of the table maintenance that a pipeline does in the background.
It is safe to run while a pipeline is running. The default is all tables.
It also brings each current-state table up to date, and rebuilds a dropped or
damaged one from its history.

--purge permanently removes superseded, deleted and truncated rows from both
tables, and deletes their files immediately. The current state does not change,
but a query that is running on either table may fail.

  kyma-connect compact
  kyma-connect compact --purge --dry-run shop.customers`,
		Flags: append(newWarehouseFlags(),
			&cli.BoolFlag{Name: "purge", Usage: "delete all rows that are not part of the current state"},
			&cli.StringFlag{
				Name: "keep", Usage: "with --purge, retain the history of the last `DURATION`, such as 30d",
			},
			&cli.StringFlag{
				Name: "grace",
				Usage: "delete files that have been unreferenced for `DURATION`; 0 can break running queries " +
					"(default: the table's reader_grace)",
			},
			&cli.BoolFlag{
				Name:  "accept-row-loss",
				Usage: "resume writing to a TABLE that has lost rows or files, without restoring the rows",
			},
			&cli.BoolFlag{
				Name:  "repair",
				Usage: "only remove missing and corrupt files from a TABLE, which then awaits a snapshot or a dump",
			},
			&cli.BoolFlag{Name: "dry-run", Usage: "print the planned changes without applying them"},
		),
		Action: wrapAction(runCompact),
	}
}

func runCompact(cliContext *cli.Context, tables []string) error {
	request, err := parseCompactRequest(cliContext)
	if err != nil {
		return err
	}
	if request.AcceptRowLoss && (len(tables) == 0 || request.DryRun) {
		return errors.New("--accept-row-loss needs a TABLE, and takes no --dry-run")
	}
	isRepair := cliContext.Bool("repair")
	if isRepair && (len(tables) == 0 || request.Purge || request.AcceptRowLoss) {
		return errors.New("--repair needs a TABLE, and takes neither --purge nor --accept-row-loss")
	}
	warehouseConfig, err := getWarehouseConfig(cliContext)
	if err != nil {
		return err
	}
	// Open fails if the warehouse does not exist, so a mistyped location is not created.
	readOnlyWarehouse, err := warehouseConfig.Open(cliContext.Context)
	if err != nil {
		return err
	}
	fmt.Println("Warehouse:", warehouseConfig.Describe())
	if isRepair || request.AcceptRowLoss {
		if err := repairNamedTables(cliContext.Context, warehouseConfig, tables, request); err != nil || isRepair {
			return errors.Join(err, readOnlyWarehouse.Close())
		}
	}
	if request.DryRun {
		defer readOnlyWarehouse.Close()
		return maintenance.CompactAll(cliContext.Context, readOnlyWarehouse, tables, request, os.Stdout)
	}
	if err := readOnlyWarehouse.Close(); err != nil {
		return err
	}
	return maintenance.CompactWarehouse(cliContext.Context, warehouseConfig, tables, request, os.Stdout)
}

func parseCompactRequest(cliContext *cli.Context) (request maintenance.CompactOptions, err error) {
	request = maintenance.CompactOptions{
		Purge:             cliContext.Bool("purge"),
		DryRun:            cliContext.Bool("dry-run"),
		AcceptRowLoss:     cliContext.Bool("accept-row-loss"),
		LoadLowWatermarks: checkpoint.ReadLowWatermarks[kvstore.Store],
	}
	switch {
	case cliContext.IsSet("keep") && !request.Purge:
		return request, errors.New("--keep needs --purge: without it, all history is kept")
	case cliContext.IsSet("keep") && cliContext.String("keep") == "":
		return request, errors.New("--keep is empty: set a duration such as 30d, or omit the flag to purge all history")
	case cliContext.IsSet("grace") && request.Purge:
		return request, errors.New("--purge deletes old files immediately, so it takes no --grace")
	}
	if request.Retention, err = maintenance.ParseDuration(cliContext.String("keep")); err != nil {
		return request, fmt.Errorf("--keep: %w", err)
	}
	if request.GracePeriod, err = maintenance.ParseDuration(cliContext.String("grace")); err != nil {
		return request, fmt.Errorf("--grace: %w", err)
	}
	return request, nil
}
