package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func newRelocateCommand() *cli.Command {
	return &cli.Command{
		Name:  "relocate",
		Usage: "Make a warehouse that was moved or copied usable at its new location",
		Description: `Iceberg stores absolute locations, so a warehouse that was moved or copied with mv,
cp, tar or aws s3 sync still references the original. This command rewrites its
metadata for the new location. It first checks that every file is present, copies
no data file, and changes no file of the original. It is safe to repeat.

If the catalog is empty, it imports the tables and checkpoints from --from-catalog,
or else from the file catalog.db in the warehouse.

  kyma-connect relocate --warehouse /srv/restored/warehouse
  kyma-connect relocate --warehouse s3://lake/warehouse --catalog postgres://kyma@db/lake`,
		Flags: append(newWarehouseFlags(),
			&cli.StringFlag{
				Name: "from-catalog", Usage: "import from the original's catalog at `URL`, which is not changed",
			},
			&cli.GenericFlag{
				Name: "from-property", Value: &repeatedFlagValue{},
				Usage: "with --from-catalog, set a property of that catalog: `NAME=VALUE`",
			},
			&cli.BoolFlag{
				Name:  "take-over",
				Usage: "change a catalog that the original also uses, which makes the original unusable",
			},
			&cli.BoolFlag{Name: "dry-run", Usage: "print the planned changes without applying them"},
		),
		Action: wrapAction(runRelocate),
	}
}

func runRelocate(cliContext *cli.Context, args []string) (err error) {
	if len(args) > 0 {
		return errors.New("relocate takes no argument: pass the new location with --warehouse, or a config with -c")
	}
	options := backup.RelocateOptions{
		OriginalCatalog: cliContext.String("from-catalog"),
		TakesOver:       cliContext.Bool("take-over"),
		DryRun:          cliContext.Bool("dry-run"),
	}
	if options.Warehouse, err = getWarehouseConfig(cliContext); err != nil {
		return err
	}
	if err := options.Warehouse.Validate(); err != nil {
		return err
	}
	if options.OriginalProperties, err = parseProperties(cliContext, "from-property"); err != nil {
		return err
	}
	if options.OriginalCatalog == "" && len(options.OriginalProperties) > 0 {
		return errors.New("--from-property needs --from-catalog")
	}
	original := warehouse.Config{Location: options.Warehouse.Location, Properties: options.OriginalProperties}
	inheritStoreProperties(original, options.Warehouse)
	fmt.Println("Warehouse:", options.Warehouse.Describe())
	report, err := backup.Relocate(cliContext.Context, options)
	if err == nil {
		fmt.Println(formatRelocateReport(report, options.DryRun))
	}
	return err
}

func formatRelocateReport(report backup.RelocateReport, isDryRun bool) string {
	relocateVerb, finishVerb := "Relocated", "Finished"
	if isDryRun {
		relocateVerb, finishVerb = "Would relocate", "Would finish"
	}
	if report.IsResumed {
		return finishVerb + " an interrupted relocation."
	}
	if report.TableCount == 0 && len(report.OriginalRoots) == 0 {
		return "All tables are at this location, so there is nothing to change."
	}
	summary := relocateVerb + " " + english.Plural(report.TableCount, "table", "")
	if len(report.OriginalRoots) > 0 {
		summary += " from " + strings.Join(report.OriginalRoots, ", ")
	}
	if report.ImportedEntryCount > 0 {
		summary += ", with " +
			english.Plural(report.ImportedEntryCount, "imported state entry", "imported state entries")
	}
	return summary + "."
}
