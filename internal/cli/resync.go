package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/cdc"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const resyncPollInterval = 250 * time.Millisecond

func newResyncCommand() *cli.Command {
	return &cli.Command{
		Name:      "resync",
		Usage:     "Take a new snapshot of collections, and retain their history",
		ArgsUsage: "[NAMESPACE...]",
		Description: `The previous state remains readable until the new snapshot is complete. NAMESPACE
is db or db.collection and can contain globs; the default is every collection. If
a database's change stream position is lost, all its collections are resynced.

A table that has a missing or corrupt file is repaired first, and the command
prints what history it has lost.

If the pipeline is running, it takes the snapshot and this command waits.
Otherwise this command runs the pipeline until it has caught up.

--reset-schema takes the snapshot into a new history, under the config's
kyma_flatten settings and pins, and infers the types again. The old history stays
as NAME_until_TIME__changes. Stop the pipeline first. With mongo_dump, the dump is
the snapshot. With another input, the table awaits the next snapshot that arrives,
or --finish-reset. If the command is interrupted, run it again.

  kyma-connect resync -c pipeline.yaml --dry-run
  kyma-connect resync -c pipeline.yaml shop.orders
  kyma-connect resync -c pipeline.yaml --reset-schema shop.orders`,
		Flags: []cli.Flag{
			newConfigFlag(),
			newResourcesFlag(),
			&cli.BoolFlag{Name: "reset-schema", Usage: "archive the history, and give the table a new schema"},
			&cli.BoolFlag{
				Name: "finish-reset", Usage: "make the rows loaded since --reset-schema the current state, as they are",
			},
			&cli.BoolFlag{Name: "dry-run", Usage: "list the selected collections without changing anything"},
		},
		Action: wrapAction(runResync),
	}
}

func runResync(cliContext *cli.Context, args []string) error {
	if cliContext.Bool("reset-schema") || cliContext.Bool("finish-reset") {
		return runReset(cliContext, args)
	}
	ctx := cliContext.Context
	config, err := loadPipelineConfig(cliContext)
	if err != nil {
		return err
	}
	source, err := config.GetSource()
	if err != nil {
		return err
	}
	state, err := openPipelineState(ctx, config, source)
	if err != nil {
		return err
	}
	defer func() { _ = state.close(ctx) }()
	initialReport, err := state.readReportWithRetries(ctx)
	if err != nil {
		return err
	}
	isDryRun := cliContext.Bool("dry-run")
	selectedNamespaces, err := planResync(ctx, source, initialReport, args, isDryRun)
	if err != nil {
		return err
	}
	otherNamespaces, err := repairBeforeResync(ctx, config, selectedNamespaces, isDryRun)
	if err != nil {
		return err
	}
	selectedNamespaces = addSharingCollections(selectedNamespaces, otherNamespaces, initialReport)
	if isDryRun {
		return nil
	}
	requestedNamespaces := selectedNamespaces
	if len(args) == 0 {
		requestedNamespaces = nil
	}
	requestNumber, err := checkpoint.RequestResync(ctx, state, state.checkpointKey, requestedNamespaces)
	if err != nil {
		return err
	}
	if initialReport.Running && source.Snapshot != string(cdc.SnapshotOnly) {
		fmt.Printf("The pipeline is running, as process %d on %s, and takes the snapshot. "+
			"It continues if you interrupt this command.\n", initialReport.PID, initialReport.Host)
		isComplete, err := waitForResync(ctx, state, selectedNamespaces, requestNumber)
		if isComplete || err != nil {
			return err
		}
		fmt.Println("The pipeline has stopped, so this command runs it.")
	}
	return runUntilCaughtUp(cliContext)
}

// runUntilCaughtUp runs the pipeline in this process.
func runUntilCaughtUp(cliContext *cli.Context) error {
	pipelineLauncher := &launcher{version: resolveVersion(""), untilCaughtUp: true}
	exitCode, err := pipelineLauncher.runCLI(buildRunArguments(cliContext))
	if err == nil && (exitCode != 0 || cliContext.Err() != nil) {
		err = errors.New("the resync is incomplete: the pipeline resumes it at its next start")
	}
	return err
}

// planResync prints and returns the collections that match patterns, among those that exist in the source or appear
// in initialReport.
func planResync(
	ctx context.Context, source pipelineconfig.Source, initialReport status.Report, patterns []string, isDryRun bool,
) ([]change.Namespace, error) {
	mongoClient, sourceSelection, err := source.Connect()
	if err != nil {
		return nil, err
	}
	defer mongoClient.Close(ctx)
	listings, err := mongoClient.ListSelectedCollections(ctx, sourceSelection)
	if err != nil {
		return nil, mongoClient.Address.ClassifyFinalError(err)
	}
	listings = slices.DeleteFunc(listings, func(listing client.CollectionInfo) bool {
		return !listing.IsStreamable() && source.Snapshot != string(cdc.SnapshotOnly)
	})
	var knownNamespaces []change.Namespace
	for _, listing := range listings {
		knownNamespaces = append(knownNamespaces, listing.Namespace())
	}
	for _, collection := range initialReport.Collections {
		namespace := change.ParseNamespace(collection.Namespace)
		isSelected := sourceSelection.NewFilter(namespace.Database).Matches(namespace.Collection)
		if collection.DisabledReason == nil && isSelected && !slices.Contains(knownNamespaces, namespace) {
			knownNamespaces = append(knownNamespaces, namespace)
		}
	}
	selectedNamespaces, err := selectNamespaces(knownNamespaces, patterns)
	if err != nil {
		return nil, err
	}
	linePrefix := "To resync"
	if isDryRun {
		linePrefix = "Would resync"
	}
	for _, namespace := range selectedNamespaces {
		sizeDescription := "the collection no longer exists, so its current state becomes empty"
		if slices.Index(knownNamespaces, namespace) < len(listings) {
			collection := mongoClient.Database(namespace.Database).Collection(namespace.Collection)
			documentCount, err := collection.EstimatedDocumentCount(ctx)
			if err != nil {
				return nil, mongoClient.Address.ClassifyFinalError(err)
			}
			sizeDescription = "about " + humanize.Comma(documentCount) + " documents"
		}
		fmt.Printf("%s %s: %s.\n", linePrefix, namespace, sizeDescription)
	}
	return selectedNamespaces, nil
}

// selectNamespaces returns the elements of knownNamespaces that match patterns, or all of them if patterns is empty. It
// returns an error if a pattern matches none.
func selectNamespaces(knownNamespaces []change.Namespace, patterns []string) ([]change.Namespace, error) {
	if len(patterns) == 0 {
		return knownNamespaces, nil
	}
	knownNames := make([]string, len(knownNamespaces))
	for i, namespace := range knownNamespaces {
		knownNames[i] = namespace.String()
	}
	var selectedNamespaces []change.Namespace
	for _, pattern := range patterns {
		matcher, err := selection.ParseNamespaceArguments(pattern)
		matches := slices.DeleteFunc(slices.Clone(knownNamespaces), func(namespace change.Namespace) bool {
			return err != nil || !matcher.Matches(namespace.Database, namespace.Collection)
		})
		if name, err := warehouse.ParseTableName(pattern); len(matches) == 0 && err == nil && name.HasArchiveSuffix() {
			return nil, fmt.Errorf("%s is an archived history, which cannot be resynced. "+
				"If it is damaged, kyma-connect status shows the remedy", pattern)
		}
		if len(matches) == 0 {
			return nil, fmt.Errorf("the pipeline reads no collection %q.%s The format is db.collection",
				pattern, suggest.FormatHint(pattern, knownNames))
		}
		for _, namespace := range matches {
			if !slices.Contains(selectedNamespaces, namespace) {
				selectedNamespaces = append(selectedNamespaces, namespace)
			}
		}
	}
	return selectedNamespaces, nil
}

// waitForResync polls the status until the pipeline has completed request requestNumber for selectedNamespaces, or has
// stopped.
func waitForResync(
	ctx context.Context, state *pipelineState, selectedNamespaces []change.Namespace, requestNumber int64,
) (isComplete bool, err error) {
	for {
		report, err := state.readReportWithRetries(ctx)
		if err != nil || !report.Running {
			return false, err
		}
		isPending := func(namespace change.Namespace) bool {
			collection := report.GetOrAddCollection(namespace.String())
			return collection.DisabledReason == nil && (collection.Resync < requestNumber || collection.Snapshot != nil)
		}
		if !slices.ContainsFunc(selectedNamespaces, isPending) {
			fmt.Println("Resync completed.")
			return true, nil
		}
		select {
		case <-time.After(resyncPollInterval):
		case <-ctx.Done():
			return false, errors.New("stopped waiting: kyma-connect status shows the snapshot's progress")
		}
	}
}
