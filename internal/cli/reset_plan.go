package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// resetPlanner selects the tables of a reset, and decides what each one needs. It writes nothing.
type resetPlanner struct {
	config     pipelineconfig.Config
	patterns   []string
	isDryRun   bool
	warehouses []outputWarehouse
	// isRead reports whether the input reads a collection. It is nil if the input cannot list its collections.
	isRead func(change.Namespace) bool
}

type outputWarehouse struct {
	*warehouse.Warehouse
	config warehouse.Config
}

// resetTable is a table of one of the config's warehouses.
type resetTable struct {
	warehouse *warehouse.Warehouse
	name      warehouse.TableName
	history   *warehouse.Table
	schema    *schema.Schema
	// loadErr is the reason why history and schema are nil.
	loadErr error
	// isInterrupted is true if a reset has marked history, and has not created its successor.
	isInterrupted bool
	// suppliedNamespaces are those of the table that the config writes to it, or may write to it.
	suppliedNamespaces []change.Namespace
	// isDetermined is true if the config is known to write the table.
	isDetermined bool
	// needsArchive is false if an earlier reset is incomplete, and has the same settings.
	needsArchive bool
}

func (p *resetPlanner) openWarehouses(ctx context.Context) error {
	configs, err := p.config.ListOutputWarehouses()
	if err != nil {
		return err
	}
	if len(configs) == 0 {
		return errors.New("the config has no kyma_extent output, so it has no table to reset")
	}
	for _, config := range configs {
		store, err := config.OpenExisting(ctx, p.isDryRun)
		if err != nil {
			return err
		}
		p.warehouses = append(p.warehouses, outputWarehouse{store, config})
		fmt.Printf("Warehouse: %s\n", config)
	}
	return nil
}

func (p *resetPlanner) closeWarehouses() {
	for _, store := range p.warehouses {
		_ = store.Close()
	}
}

// takesSnapshots reports whether a run of the pipeline sends a snapshot of its collections, and then ends.
func (p *resetPlanner) takesSnapshots() bool { return p.isRead != nil }

// setSourceCollections sets isRead.
func (p *resetPlanner) setSourceCollections(dumpCollections []change.Namespace) error {
	source, err := p.config.GetSource()
	if errors.Is(err, pipelineconfig.ErrNoSource) {
		if p.config.HasInput("mongo_dump") {
			p.isRead = func(namespace change.Namespace) bool { return slices.Contains(dumpCollections, namespace) }
		}
		return nil
	} else if err != nil {
		return err
	}
	doctorSource, err := newDoctorSource(source)
	p.isRead = func(namespace change.Namespace) bool {
		return doctorSource.Selection.IncludesDatabase(namespace.Database) &&
			doctorSource.Selection.NewFilter(namespace.Database).Matches(namespace.Collection)
	}
	return err
}

// selectTables returns the tables that the config writes, and whose name or one of whose collections matches a pattern.
func (p *resetPlanner) selectTables(ctx context.Context) (selectedTables []*resetTable, _ error) {
	tables, err := p.loadTables(ctx)
	if err != nil {
		return nil, err
	}
	if len(p.patterns) == 0 {
		selectedTables = slices.DeleteFunc(slices.Clone(tables), func(table *resetTable) bool {
			return !table.isDetermined
		})
		if len(selectedTables) == 0 {
			return nil, errors.New("the config identifies no existing table: pass a NAMESPACE, such as shop.orders")
		}
	}
	for _, pattern := range p.patterns {
		matches, err := matchTables(tables, pattern)
		if err != nil {
			return nil, err
		}
		for _, table := range matches {
			if !slices.Contains(selectedTables, table) {
				selectedTables = append(selectedTables, table)
			}
		}
	}
	for _, table := range selectedTables {
		if table.loadErr != nil {
			return nil, table.loadErr
		}
	}
	for _, table := range tables {
		isOmitted := table.isDetermined && table.loadErr == nil && !slices.Contains(selectedTables, table)
		if isOmitted && !table.isInterrupted && p.hasConflictingSettings(table) {
			fmt.Fprintf(os.Stderr, "Warning: table %s also has other kyma_flatten settings than the config. "+
				"The pipeline stops at its next change, unless you reset it too.\n", table.name)
		}
	}
	return selectedTables, nil
}

func matchTables(tables []*resetTable, pattern string) (matches []*resetTable, _ error) {
	matcher, err := selection.ParseNamespaceArguments(pattern)
	if err != nil {
		return nil, err
	}
	isMatch := func(name string) bool {
		namespace := change.ParseNamespace(name)
		return name == pattern || matcher.Matches(namespace.Database, namespace.Collection)
	}
	var knownNames []string
	for _, table := range tables {
		names := []string{table.name.String()}
		if table.loadErr == nil {
			names = append(names, table.schema.ListSourceNamespaces()...)
		}
		knownNames = append(knownNames, names...)
		if slices.ContainsFunc(names, isMatch) {
			matches = append(matches, table)
		}
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("the pipeline writes no existing table for %q.%s The format is db.collection",
			pattern, suggest.FormatHint(pattern, knownNames))
	}
	return matches, nil
}

// loadTables returns the tables that the config may write, sorted by name.
func (p *resetPlanner) loadTables(ctx context.Context) (tables []*resetTable, _ error) {
	for _, store := range p.warehouses {
		listing, err := store.FindTables(ctx, p.patterns)
		if err != nil {
			return nil, err
		}
		var loaders errgroup.Group
		loaders.SetLimit(objectstore.MaxParallelReads)
		firstIndex := len(tables)
		for _, name := range store.AppendResetTables(ctx, listing.Names) {
			table := &resetTable{warehouse: store.Warehouse, name: name}
			tables = append(tables, table)
			loaders.Go(func() error { return table.loadHistory(ctx) })
		}
		_ = loaders.Wait() // The error of a table matters only if it is selected.
		for _, table := range tables[firstIndex:] {
			p.findSuppliedNamespaces(table, store.config)
		}
	}
	slices.SortFunc(tables, func(a, b *resetTable) int { return strings.Compare(a.name.String(), b.name.String()) })
	tables = slices.CompactFunc(tables, func(a, b *resetTable) bool { // Glue can list a table twice during its reset.
		return a.name == b.name && a.warehouse == b.warehouse
	})
	return slices.DeleteFunc(tables, func(table *resetTable) bool { return len(table.suppliedNamespaces) == 0 }), nil
}

func (t *resetTable) loadHistory(ctx context.Context) error {
	if t.history, _, t.loadErr = t.warehouse.LoadHistories(ctx, t.name); t.loadErr == nil {
		t.isInterrupted = t.history.IsBeingArchived() || t.history.Name != t.name
		t.schema, t.loadErr = t.history.StoredSchema()
	}
	return t.loadErr
}

// findSuppliedNamespaces sets suppliedNamespaces and isDetermined. An archived history has none.
func (p *resetPlanner) findSuppliedNamespaces(table *resetTable, warehouseConfig warehouse.Config) {
	namespaces := []string{table.name.String()}
	if table.loadErr == nil {
		if origin, isArchived := table.history.GetArchiveOrigin(); isArchived && origin != table.name {
			return
		}
		namespaces = table.schema.ListSourceNamespaces()
	}
	isTable := func(candidate streamstate.DeterminedTable) bool {
		return candidate.Name == table.name && candidate.Warehouse.Equal(warehouseConfig)
	}
	isReadKnown := p.isRead != nil && p.config.HasStaticTables()
	for _, name := range namespaces {
		namespace := change.ParseNamespace(name)
		targets := p.config.FindDeterminedTables(namespace)
		isTarget := slices.ContainsFunc(targets, isTable)
		if (!isReadKnown || p.isRead(namespace)) && (isTarget || len(targets) == 0) {
			table.suppliedNamespaces = append(table.suppliedNamespaces, namespace)
			table.isDetermined = table.isDetermined || (isTarget && isReadKnown)
		}
	}
}

// planReset sets table.needsArchive, and prints what the reset changes.
func (p *resetPlanner) planReset(ctx context.Context, table *resetTable) error {
	namespaces := table.schema.ListSourceNamespaces()
	for _, name := range namespaces {
		isSupplied := slices.Contains(table.suppliedNamespaces, change.ParseNamespace(name))
		if !isSupplied && !slices.Contains(p.patterns, name) {
			return fmt.Errorf("nothing was reset, because table %s also has the collection %s, which this config does "+
				"not write to it. To reset the table, pass %[2]s as a NAMESPACE too, and then run resync on the "+
				"pipeline that reads it", table.name, name)
		}
	}
	// An incomplete reset can have received rows with other settings.
	table.needsArchive = !table.isInterrupted && (p.hasConflictingSettings(table) || !table.isAwaitingSwap(ctx))
	action := "reset"
	if !table.needsArchive {
		action = "continue the reset of"
	}
	linePrefix := "To"
	if p.isDryRun {
		linePrefix = "Would"
	}
	description := "The types are inferred again."
	flattenConfigs := p.config.ListFlattenConfigs(table.name, table.suppliedNamespaces)
	if table.schema.Flatten != nil && table.needsArchive {
		description = describeSettingChanges(*table.schema.Flatten, flattenConfigs[0].Resolve(nil)) + " " + description
	}
	fmt.Printf("%s %s %s, with a snapshot of %s. %s\n",
		linePrefix, action, table.name, strings.Join(namespaces, ", "), description)
	return nil
}

// hasConflictingSettings reports whether the pipeline would reject the flatten settings that table has recorded.
func (p *resetPlanner) hasConflictingSettings(table *resetTable) bool {
	recordedSettings := table.schema.Flatten
	isConflicting := func(config flatten.Config) bool { return config.Resolve(recordedSettings) != *recordedSettings }
	return recordedSettings != nil &&
		slices.ContainsFunc(p.config.ListFlattenConfigs(table.name, table.suppliedNamespaces), isConflicting)
}

func describeSettingChanges(oldSettings, newSettings flatten.Settings) string {
	oldFields := oldSettings.FormatDifferences(newSettings)
	newFields := newSettings.FormatDifferences(oldSettings)
	if oldFields == newFields {
		return "No kyma_flatten setting changes."
	}
	return fmt.Sprintf("kyma_flatten changes from %s to %s.", oldFields, newFields)
}

// isAwaitingSwap reports whether a reader of the table still sees the state from before its last reset.
func (t *resetTable) isAwaitingSwap(ctx context.Context) bool {
	if len(t.schema.AwaitedSnapshots) > 0 {
		return true
	}
	if t.history.GetPredecessor().Name == "" || t.history.GetCurrentTableVersion() == 0 {
		return false
	}
	currentTable, err := t.warehouse.LoadCurrentTable(ctx, t.name)
	return err == nil && materializer.ParseProgress(currentTable).HistoryUUID != t.history.GetUUID()
}
