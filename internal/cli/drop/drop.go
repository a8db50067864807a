// Package drop implements the drop command, which removes a table with its files and with the state of its pipelines.
package drop

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Options configures Run.
type Options struct {
	// Reference is the name of a table, or of a collection that Pipeline writes to a table with another name.
	Reference string
	IsDryRun  bool
	// Pipeline is nil unless the command has a config with a mongo_cdc input that writes the warehouse.
	Pipeline *ConfiguredPipeline
	// DeletePlans, which may be nil, deletes the saved schema plans of namespaces from the caches of that config.
	DeletePlans func(ctx context.Context, namespaces []string) error
	Output      io.Writer
}

type command struct {
	Options
	store     *warehouse.Warehouse
	plan      *warehouse.Drop
	pipelines []*pipeline
}

// Run drops the table that options.Reference names. If it is interrupted, the next Run finishes the drop.
func Run(ctx context.Context, store *warehouse.Warehouse, options Options) (err error) {
	c := &command{Options: options, store: store}
	if c.pipelines, err = listPipelines(ctx, store, options.Pipeline); err != nil {
		return err
	}
	if c.plan, err = c.resolveReference(ctx); err != nil {
		return err
	}
	if err := c.checkNotWritten(ctx); err != nil {
		return err
	}
	if c.IsDryRun {
		return c.printDryRun(ctx)
	}
	if err := c.applyPlan(ctx); err != nil {
		return fmt.Errorf("%w\nThe drop of %s is incomplete. Run this command again to finish it", err, c.plan.Name)
	}
	return nil
}

func (c *command) printDryRun(ctx context.Context) error {
	directories, err := c.plan.ListDirectories(ctx)
	if err != nil {
		return err
	}
	c.printTables(directories, "Would drop")
	if err := c.printNextSnapshots(ctx); err != nil {
		return err
	}
	fmt.Fprintln(c.Output, "This was a dry run: nothing has changed.")
	return nil
}

// applyPlan edits the checkpoints before it removes the tables, so that no pipeline can add only its later changes to
// a new table. It edits them again afterward, for a pipeline that has started in between.
func (c *command) applyPlan(ctx context.Context) error {
	if err := c.plan.SaveRecord(ctx); err != nil {
		return err
	}
	if err := c.editPipelines(ctx); err != nil {
		return err
	}
	if err := maintenance.RunDrop(ctx, c.store, c.plan.Name, func() error { return c.removeTables(ctx) }); err != nil {
		return err
	}
	if err := c.deletePlans(ctx); err != nil {
		return err
	}
	if err := c.waitForRunningPipelines(ctx); err != nil {
		return err
	}
	if err := c.printNextSnapshots(ctx); err != nil {
		return err
	}
	return c.plan.Finish(ctx)
}

func (c *command) removeTables(ctx context.Context) error {
	if err := c.plan.RemoveCatalogEntries(ctx); err != nil {
		return err
	}
	if err := c.editPipelines(ctx); err != nil {
		return err
	}
	directories, err := c.plan.ListDirectories(ctx)
	if err != nil {
		return err
	}
	for _, directory := range directories {
		if err := directory.RemoveFiles(ctx); err != nil {
			return err
		}
	}
	c.printTables(directories, "Dropped")
	return nil
}

func (c *command) deletePlans(ctx context.Context) error {
	for _, namespace := range c.plan.Namespaces {
		if err := c.store.StateStore().Delete(ctx, evolve.BuildPlanKey(namespace)); err != nil {
			return err
		}
	}
	if c.DeletePlans == nil {
		return nil
	}
	return c.DeletePlans(ctx, c.plan.Namespaces)
}

func (c *command) listNamespaces() (namespaces []change.Namespace) {
	for _, namespace := range c.plan.Namespaces {
		namespaces = append(namespaces, change.ParseNamespace(namespace))
	}
	return namespaces
}

// printTables prints one line for each table. verb is in the tense of the command.
func (c *command) printTables(directories []*warehouse.DroppedDirectory, verb string) {
	if len(c.plan.Tables) == 0 {
		fmt.Fprintf(c.Output, "%s the state of %s, which has no table.\n", verb, c.Reference)
	}
	for _, directory := range directories {
		subject := "table " + directory.Table.String()
		if directory.Table.IsLeftover {
			if len(directory.Files) == 0 {
				continue
			}
			subject = "the files of an earlier " + subject
		}
		var byteCount int64
		for _, file := range directory.Files {
			byteCount += file.Size
		}
		fmt.Fprintf(c.Output, "%s %s: %s, %s, in %s\n", verb, subject, english.Plural(len(directory.Files), "file", ""),
			humanize.Bytes(uint64(byteCount)), strings.TrimPrefix(directory.Table.Directory, "file://"))
		if directory.RetainedCount > 0 {
			fmt.Fprintf(c.Output, "  Files that stay, because they may belong to another table: %d.\n",
				directory.RetainedCount)
		}
		if directory.Table.IsDirectoryAssumed && len(directory.Files) == 0 {
			fmt.Fprintln(c.Output, "  Its metadata is lost, and the catalog does not reveal its location. "+
				"Delete any files that remain there.")
		}
	}
	if c.plan.HasView {
		fmt.Fprintf(c.Output, "%s view %s\n", verb, c.plan.Name)
	}
}
