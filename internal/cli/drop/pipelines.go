package drop

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// forgetTimeout is how long a running pipeline has to remove a collection from its checkpoint and its report.
	forgetTimeout      = 30 * time.Second
	forgetPollInterval = 250 * time.Millisecond
)

// ConfiguredPipeline is a mongo_cdc pipeline whose config is known.
type ConfiguredPipeline struct {
	// Store is nil if the checkpoint cache is the state store of the warehouse.
	Store         checkpoint.Store
	CheckpointKey string
	IsSelected    func(change.Namespace) bool
	// FindTables returns the tables of the warehouse to which the config writes a collection, if it determines them.
	FindTables func(change.Namespace) []warehouse.TableName
}

// pipeline is the stored state of a mongo_cdc input.
type pipeline struct {
	checkpoint.Editor
	// config is nil unless the command has the pipeline's config.
	config *ConfiguredPipeline
	// report is the result of the latest readReport.
	report status.Report
}

// warehouseState adapts the state store of a warehouse to checkpoint.Store.
type warehouseState struct{ kvstore.Store }

func (s warehouseState) Set(ctx context.Context, key string, value []byte) error {
	_, err := s.Put(ctx, key, value, nil, true)
	return err
}

// listPipelines returns the pipeline of config, unless that is nil, and then the others whose state is in store.
func listPipelines(
	ctx context.Context, store *warehouse.Warehouse, config *ConfiguredPipeline,
) (pipelines []*pipeline, _ error) {
	state := warehouseState{store.StateStore()}
	checkpointKeys := map[string]bool{}
	for _, prefix := range []string{status.BuildCacheKey(""), checkpoint.InventoryKeyPrefix} {
		entries, err := state.List(ctx, prefix)
		if err != nil {
			return nil, err
		}
		for key := range entries {
			if checkpointKey, err := url.QueryUnescape(strings.TrimPrefix(key, prefix)); err == nil {
				checkpointKeys[checkpointKey] = true
			}
		}
	}
	if config != nil {
		editor := checkpoint.Editor{Store: config.Store, CheckpointKey: config.CheckpointKey}
		if config.Store == nil {
			editor.Store = state
			delete(checkpointKeys, config.CheckpointKey)
		}
		pipelines = append(pipelines, &pipeline{Editor: editor, config: config})
	}
	for _, checkpointKey := range slices.Sorted(maps.Keys(checkpointKeys)) {
		pipelines = append(pipelines, &pipeline{Editor: checkpoint.Editor{Store: state, CheckpointKey: checkpointKey}})
	}
	for _, listedPipeline := range pipelines {
		if _, err := listedPipeline.readReport(ctx); err != nil {
			return nil, err
		}
	}
	return pipelines, nil
}

// readReport sets p.report, and returns its stored form. A corrupt report is not that of a running pipeline.
func (p *pipeline) readReport(ctx context.Context) ([]byte, error) {
	key := status.BuildCacheKey(p.CheckpointKey)
	reportJSON, _, err := p.Store.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s, so the pipeline may be running: %w", key, err)
	}
	if p.report, err = status.Parse(reportJSON); err != nil {
		p.report = status.New()
	}
	return reportJSON, nil
}

// findCollection returns the entry of namespace in the report, or nil.
func (p *pipeline) findCollection(namespace string) *status.Collection {
	for i := range p.report.Collections {
		if p.report.Collections[i].Namespace == namespace {
			return &p.report.Collections[i]
		}
	}
	return nil
}

// listAffectedCollections returns the collections of the dropped table, except those that p writes to another one.
func (c *command) listAffectedCollections(p *pipeline) []change.Namespace {
	return slices.DeleteFunc(c.listNamespaces(), func(namespace change.Namespace) bool {
		if p.config == nil || !p.config.IsSelected(namespace) || len(c.plan.Tables) == 0 {
			return false
		}
		tables := p.config.FindTables(namespace)
		return len(tables) > 0 && !slices.Contains(tables, c.plan.Name)
	})
}

// checkNotWritten returns an error if a running pipeline writes the table, or reads one of its collections.
func (c *command) checkNotWritten(ctx context.Context) error {
	writer, err := c.store.FindWriter(ctx, c.plan.Name)
	if err != nil {
		return err
	}
	for _, p := range c.pipelines {
		for _, namespace := range c.listAffectedCollections(p) {
			collection := p.findCollection(namespace.String())
			// A pipeline that is starting has not listed its collections.
			isStarting := len(p.report.Collections) == 0 && p.config != nil && p.config.IsSelected(namespace)
			if p.report.Running && (isStarting || (collection != nil && collection.Phase != status.Unselected)) {
				writer = &p.report
			}
		}
	}
	if writer == nil {
		return nil
	}
	return fmt.Errorf("nothing was dropped, because a running pipeline writes table %s, as process %d on %s. Stop it, "+
		"or restart it with a config that does not select the collection", c.plan.Name, writer.PID, writer.Host)
}

// editPipelines removes the collections of the table from the state of each pipeline.
func (c *command) editPipelines(ctx context.Context) error {
	for _, p := range c.pipelines {
		namespaces := c.listAffectedCollections(p)
		if err := p.editReport(ctx, c.plan.Name, namespaces); err != nil {
			return err
		}
		for _, namespace := range namespaces {
			if err := p.removeCollection(ctx, namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

// editReport refreshes p.report, and removes the table and namespaces from it unless the pipeline is running.
func (p *pipeline) editReport(ctx context.Context, name warehouse.TableName, namespaces []change.Namespace) error {
	reportJSON, err := p.readReport(ctx)
	if err != nil || p.report.Running || p.report.UpdatedAt.IsZero() {
		return err
	}
	var stored status.Report // Unlike p.report, its lags are not adjusted to the current time.
	if err := json.Unmarshal(reportJSON, &stored); err != nil {
		return err
	}
	entryCount := len(stored.Collections) + len(stored.CurrentTables)
	stored.Collections = slices.DeleteFunc(stored.Collections, func(collection status.Collection) bool {
		return slices.Contains(namespaces, change.ParseNamespace(collection.Namespace))
	})
	stored.CurrentTables = slices.DeleteFunc(stored.CurrentTables, func(table status.CurrentTable) bool {
		return table.Table == name.String()
	})
	if len(stored.Collections)+len(stored.CurrentTables) == entryCount {
		return nil
	}
	reportJSON, _ = json.Marshal(stored) // Marshal cannot fail for this type.
	return p.Store.Set(ctx, status.BuildCacheKey(p.CheckpointKey), reportJSON)
}

// removeCollection does not write a checkpoint that a running pipeline owns. That pipeline edits it when it finds that
// the inventory lacks namespace.
func (p *pipeline) removeCollection(ctx context.Context, namespace change.Namespace) error {
	collection := p.findCollection(namespace.String())
	isUnselected := p.report.Running && collection != nil && collection.Phase == status.Unselected
	mayBeSelected := p.config == nil || p.config.IsSelected(namespace)
	for _, isSnapshotOnly := range []bool{false, true} {
		state, err := p.ReadCollectionState(ctx, namespace, isSnapshotOnly)
		if err != nil {
			return err
		}
		// The report of a running pipeline lists each collection that has a row total in a checkpoint that it owns.
		mayBeOwned := p.report.Running && (isUnselected || (!state.IsTracked && !state.HasRowTotal))
		if !mayBeOwned {
			if err := p.RemoveCollection(ctx, namespace, isSnapshotOnly, mayBeSelected); err != nil {
				return err
			}
		}
	}
	return p.RemoveFromInventory(ctx, namespace)
}

// waitForRunningPipelines waits until no running pipeline reports a collection of the table as unselected.
func (c *command) waitForRunningPipelines(ctx context.Context) error {
	deadline := time.Now().Add(forgetTimeout)
	for {
		// A pipeline that has just started adds the collection to the inventory again, and one may have stopped.
		if err := c.editPipelines(ctx); err != nil {
			return err
		}
		index := slices.IndexFunc(c.pipelines, func(p *pipeline) bool {
			return p.report.Running && slices.ContainsFunc(c.plan.Namespaces, func(namespace string) bool {
				collection := p.findCollection(namespace)
				return collection != nil && collection.Phase == status.Unselected
			})
		})
		if index < 0 {
			return nil
		}
		if report := c.pipelines[index].report; time.Now().After(deadline) {
			return fmt.Errorf("process %d on %s still lists the collection in its status after %s",
				report.PID, report.Host, forgetTimeout)
		}
		if err := retry.Sleep(ctx, forgetPollInterval); err != nil {
			return err
		}
	}
}

// printNextSnapshots names the collections that a pipeline will write to a new table.
func (c *command) printNextSnapshots(ctx context.Context) error {
	for _, p := range c.pipelines {
		for _, namespace := range c.listAffectedCollections(p) {
			state, err := p.ReadCollectionState(ctx, namespace, false)
			if err != nil {
				return err
			}
			switch {
			case !state.IsTracked && !state.IsSnapshotDue:
			case p.config == nil:
				fmt.Fprintf(c.Output, "If the pipeline with checkpoint_key %q still selects %s, its next run takes a "+
					"new snapshot.\n", p.CheckpointKey, namespace)
			case p.config.IsSelected(namespace):
				fmt.Fprintf(c.Output, "The config still selects %s, so the next run takes a new snapshot. To prevent "+
					"that, add it to exclude_collections.\n", namespace)
			}
		}
	}
	return nil
}
