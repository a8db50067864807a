package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/storage/backup"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// storePropertyPrefixes maps the scheme of an object store to the prefix of its properties.
var storePropertyPrefixes = map[string]string{"s3": "s3.", "gs": "gcs.", "abfs": "adls.", "abfss": "adls."}

func newBackupCommand() *cli.Command {
	return &cli.Command{
		Name:  "backup",
		Usage: "Copy the warehouse, with its checkpoints, to another directory or bucket",
		Description: `Writes a consistent, usable warehouse: every table, with its history, and the
checkpoints. It is safe to run while a pipeline is running. A pipeline can resume
from the copy, so a backup is also how a warehouse moves to another store or catalog.

The target must be empty, or a backup of this warehouse that no pipeline has used.
Another run copies only the new files, and then deletes the tables and files that
the warehouse no longer has.

  kyma-connect backup --to /mnt/backup/warehouse
  kyma-connect backup --to s3://lake/warehouse --to-catalog postgres://kyma@db/lake`,
		Flags: append(newWarehouseFlags(),
			&cli.StringFlag{Name: "to", Usage: "write the backup to `LOCATION`, a directory or an object store's URL"},
			&cli.StringFlag{
				Name: "to-catalog", Usage: "register the copied tables in the catalog at `URL`",
				DefaultText: "the file catalog.db in the target",
			},
			&cli.GenericFlag{
				Name: "to-property", Value: &repeatedFlagValue{},
				Usage:       "set a property of the target's store or catalog: `NAME=VALUE`",
				DefaultText: "the warehouse's store properties, if both are the same kind of store",
			},
			&cli.BoolFlag{Name: "dry-run", Usage: "print the planned changes without applying them"},
		),
		Action: wrapAction(runBackup),
	}
}

func runBackup(cliContext *cli.Context, args []string) (err error) {
	if len(args) > 0 || cliContext.String("to") == "" {
		return errors.New("backup copies the whole warehouse, and takes its target as --to LOCATION")
	}
	options := backup.Options{DryRun: cliContext.Bool("dry-run")}
	if options.Source, err = getWarehouseConfig(cliContext); err != nil {
		return err
	}
	options.Target = warehouse.Config{Location: cliContext.String("to"), Catalog: cliContext.String("to-catalog")}
	if options.Target.Properties, err = parseProperties(cliContext, "to-property"); err != nil {
		return err
	}
	inheritStoreProperties(options.Target, options.Source)
	if _, _, err := options.Target.OpenStore(cliContext.Context); err != nil {
		return fmt.Errorf("--to: %w", err) // A URL that is invalid can contain a secret, so it is not printed.
	}
	fmt.Println("Warehouse:", options.Source.Describe())
	fmt.Println("Target:", options.Target.Describe())
	report, err := backup.Run(cliContext.Context, options)
	if err != nil {
		return err
	}
	printBackupReport(report, options)
	for _, label := range listExternalCaches(cliContext, options.Source) {
		fmt.Printf("Warning: the checkpoint cache %q is not in the warehouse, so the backup has none of its "+
			"checkpoints. Copy that cache before each backup, or restore with an empty one for a new snapshot.\n",
			label)
	}
	return nil
}

// inheritStoreProperties adds the store properties of source that target.Properties lacks, if both have the same kind
// of store. It adds none of a catalog.
func inheritStoreProperties(target, source warehouse.Config) {
	getPrefix := func(config warehouse.Config) string {
		scheme, _, _ := strings.Cut(config.Location, "://")
		return storePropertyPrefixes[scheme]
	}
	prefix := getPrefix(target)
	if target.IsLocal() || source.IsLocal() || prefix != getPrefix(source) {
		return
	}
	properties := maps.Clone(source.Properties)
	if _, hasOwnKey := target.Properties["s3.access-key-id"]; hasOwnKey { // These are valid only with the source's key.
		delete(properties, "s3.secret-access-key")
		delete(properties, "s3.session-token")
	}
	for name, value := range properties {
		_, isSet := target.Properties[name]
		if !isSet && (strings.HasPrefix(name, prefix) || strings.HasPrefix(name, "kyma.")) {
			target.Properties[name] = value
		}
	}
}

func printBackupReport(report backup.Report, options backup.Options) {
	writeVerb, removeVerb := "Wrote", "Removed"
	if options.DryRun {
		writeVerb, removeVerb = "Would write", "Would remove"
	}
	fmt.Printf("%s %s (%s) for %s and %s.\n", writeVerb, english.Plural(int(report.WrittenFileCount), "file", ""),
		humanize.Bytes(uint64(report.WrittenBytes)), english.Plural(report.TableCount, "table", ""),
		english.Plural(report.StateEntryCount, "state entry", "state entries"))
	if len(report.RemovedTables) > 0 {
		fmt.Println(removeVerb, "the tables that the warehouse no longer has:",
			strings.Join(report.RemovedTables, ", "))
	}
	if report.RemovedFileCount > 0 {
		fmt.Println(removeVerb, english.Plural(report.RemovedFileCount, "obsolete file", "")+".")
	}
	if len(report.SkippedNames) > 0 {
		fmt.Println("Skipped what is denied, dropped or not part of this warehouse:",
			strings.Join(report.SkippedNames, ", "))
	}
	if backup.HasUploadedCatalog(options.Target) && !options.DryRun {
		fmt.Printf(`The backup's catalog is the object catalog.db. To restore it to a directory:
  kyma-connect backup --warehouse %[1]s --to DIRECTORY
or download the whole prefix, and run kyma-connect relocate --warehouse DIRECTORY. To use it in place:
  kyma-connect relocate --warehouse %[1]s --catalog URL
`, shellescape.Quote(options.Target.Location))
	}
}

// listExternalCaches returns the labels of the checkpoint caches that are not in source, if the config writes to it.
func listExternalCaches(cliContext *cli.Context, source warehouse.Config) (labels []string) {
	config, err := loadPipelineConfig(cliContext)
	if err != nil || !slices.ContainsFunc(config.ListWarehouses(), source.HasSameLocation) {
		return nil
	}
	inputs, _ := config.ListSources() // An invalid input has no checkpoints.
	for _, input := range inputs {
		_, cacheWarehouse, _ := config.GetCache(input.CheckpointCache)
		isExternal := input.CheckpointCache != "" && !source.HasSameLocation(cacheWarehouse)
		if isExternal && !slices.Contains(labels, input.CheckpointCache) {
			labels = append(labels, input.CheckpointCache)
		}
	}
	return labels
}
