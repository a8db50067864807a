package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/configcheck"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// runReset is runResync with --reset-schema or --finish-reset.
func runReset(cliContext *cli.Context, args []string) error {
	if cliContext.Bool("reset-schema") && cliContext.Bool("finish-reset") {
		return errors.New("--reset-schema and --finish-reset are separate steps: pass one of them")
	}
	config, err := loadPipelineConfig(cliContext)
	if err != nil {
		return err
	}
	planner := &resetPlanner{config: config, patterns: args, isDryRun: cliContext.Bool("dry-run")}
	defer planner.closeWarehouses()
	if err := planner.openWarehouses(cliContext.Context); err != nil {
		return err
	}
	if cliContext.Bool("finish-reset") {
		return finishResets(cliContext.Context, planner)
	}
	return resetSchemas(cliContext, planner)
}

func resetSchemas(cliContext *cli.Context, planner *resetPlanner) error {
	ctx := cliContext.Context
	dumpCollections, err := checkPipelineStarts(cliContext)
	if err != nil {
		return fmt.Errorf("nothing was reset, because the pipeline cannot start: %w", err)
	}
	if err := planner.setSourceCollections(dumpCollections); err != nil {
		return err
	}
	tables, err := planner.selectTables(ctx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		if err := planner.planReset(ctx, table); err != nil {
			return err
		}
	}
	if err := requestSnapshots(ctx, planner, tables); err != nil || planner.isDryRun {
		return err
	}
	var archivedNamespaces []string
	for _, table := range tables {
		if table.needsArchive {
			archivedNamespaces = append(archivedNamespaces, table.schema.Namespaces...)
		}
	}
	if err := deleteSchemaPlans(ctx, planner.config, archivedNamespaces); err != nil {
		return err
	}
	for _, table := range tables {
		if err := table.archiveHistory(ctx); err != nil {
			return fmt.Errorf("the reset of %s is incomplete, so run this command again: %w", table.name, err)
		}
	}
	if planner.takesSnapshots() {
		if err := runUntilCaughtUp(cliContext); err != nil {
			return err
		}
	}
	return reportResets(ctx, planner, tables)
}

// checkPipelineStarts runs doctor's checks of the config and its components, and returns the collections of a dump. It
// ignores the errors that a resync overrides.
func checkPipelineStarts(cliContext *cli.Context) ([]change.Namespace, error) {
	config, err := readConfigFile(cliContext)
	if err != nil {
		return nil, err
	}
	config, _ = configcheck.PrepareForRun(config, nil, getResourcePaths(cliContext))
	if err := lintConfig(cliContext); err != nil {
		return nil, err
	}
	preflight, err := runPreflight(cliContext.Context, config)
	for _, check := range preflight.checks {
		isOverridden := fatal.HasReason(check.err, fatal.ResumeTokenInvalid) ||
			fatal.HasReason(check.err, fatal.SourceChanged) || fatal.HasReason(check.err, fatal.CheckpointCorrupt)
		if check.component != "mongo_cdc" || !isOverridden {
			err = errors.Join(err, check.err)
		}
	}
	return preflight.dumpCollections, err
}

// requestSnapshots fails if a pipeline that writes one of tables is running. Otherwise it stores a resync request for
// mongo_cdc. That precedes the reset, so that no new history lacks its request.
func requestSnapshots(ctx context.Context, planner *resetPlanner, tables []*resetTable) error {
	var namespaces []change.Namespace
	for _, table := range tables {
		process, err := table.warehouse.FindWriter(ctx, table.name)
		if err != nil {
			return err
		}
		if process != nil {
			return newRunningError(*process)
		}
		namespaces = append(namespaces, table.suppliedNamespaces...)
	}
	source, err := planner.config.GetSource()
	if errors.Is(err, pipelineconfig.ErrNoSource) {
		return nil
	}
	state, err := openPipelineState(ctx, planner.config, source)
	if err != nil {
		return err
	}
	defer func() { _ = state.close(ctx) }()
	report, err := state.readReportWithRetries(ctx)
	if report.Running {
		return newRunningError(report)
	}
	if err != nil || planner.isDryRun {
		return err
	}
	if !planner.config.HasStaticTables() { // A processor can give any collection the name of one of namespaces.
		namespaces = nil
	}
	_, err = checkpoint.RequestResync(ctx, state, state.checkpointKey, namespaces)
	return err
}

func newRunningError(report status.Report) error {
	return fmt.Errorf("nothing was reset, because a pipeline is running, as process %d on %s, with the settings that "+
		"it started with. Stop it, run this command, and start it again", report.PID, report.Host)
}

// archiveHistory leaves the table with a history that a reset has created.
func (t *resetTable) archiveHistory(ctx context.Context) error {
	if _, err := t.warehouse.ResumeReset(ctx, t.name); err != nil || !t.needsArchive {
		return err
	}
	return t.warehouse.ResetTable(ctx, t.name)
}

// reportResets prints the state of each table. It fails if a snapshot is missing that the pipeline should have taken.
func reportResets(ctx context.Context, planner *resetPlanner, tables []*resetTable) error {
	var errs []error
	for _, table := range tables {
		history, err := table.warehouse.LoadTable(ctx, table.name)
		if err != nil {
			return err
		}
		awaitedNamespaces := history.ListAwaitedSnapshots()
		isAwaited := func(namespace change.Namespace) bool {
			return slices.Contains(awaitedNamespaces, namespace.String())
		}
		description := fmt.Sprintf("%s keeps its old state until it receives a new snapshot of %s",
			table.name, strings.Join(awaitedNamespaces, ", "))
		switch {
		case len(awaitedNamespaces) == 0:
			printCompletedReset(history)
		case planner.takesSnapshots() && slices.ContainsFunc(table.suppliedNamespaces, isAwaited):
			errs = append(errs, fmt.Errorf("the reset is incomplete: %s. Run this command again, with a newer dump if "+
				"the input is mongo_dump", description))
		default:
			fmt.Printf("%s. Run resync on the pipeline that reads MongoDB, or load a new dump. If the input has no "+
				"snapshots, load all data again, and then run resync --finish-reset.\n", description)
		}
	}
	return errors.Join(errs...)
}

func printCompletedReset(history *warehouse.Table) {
	fmt.Printf("Reset %s. Its old history is %s%s.\n",
		history.Name, history.GetPredecessor().Name, warehouse.HistorySuffix)
}

// finishResets ends the wait for snapshots of the selected tables, and rebuilds their current-state tables.
func finishResets(ctx context.Context, planner *resetPlanner) error {
	if len(planner.patterns) == 0 {
		return errors.New("--finish-reset needs a NAMESPACE, such as shop.orders")
	}
	tables, err := planner.selectTables(ctx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		switch {
		case table.isInterrupted || table.history.GetPredecessor().Name == "":
			return fmt.Errorf("table %s has no new history: run resync --reset-schema first", table.name)
		case len(table.schema.Namespaces) == 0:
			return fmt.Errorf("table %s has received no row since its reset: load the data first", table.name)
		}
	}
	for _, table := range tables {
		if planner.isDryRun {
			fmt.Printf("Would make the new history of %s its current state.\n", table.name)
		} else if err := table.finishReset(ctx); err != nil {
			return fmt.Errorf("cannot finish the reset of %s: %w", table.name, err)
		}
	}
	return nil
}

func (t *resetTable) finishReset(ctx context.Context) error {
	endWait := func(tableSchema *schema.Schema, _ schema.Counts) bool { return tableSchema.FinishReset(time.Now()) }
	history, _, err := t.warehouse.NewHead(ctx, t.name).CommitSchema(ctx, endWait)
	if err != nil {
		return err
	}
	if icebergVersion := history.GetCurrentTableVersion(); icebergVersion > 0 {
		currentTable := materializer.NewTable(ctx, t.warehouse, t.name)
		defer currentTable.Close()
		if _, err := currentTable.Apply(ctx, history, icebergVersion); err != nil {
			return err
		}
	}
	printCompletedReset(history.Table)
	return nil
}
