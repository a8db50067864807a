package output

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// getStaticTable returns the table of every message, if the field table has no interpolation.
func (o *extentOutput) getStaticTable() (warehouse.TableName, bool) {
	if o.table == nil {
		return warehouse.TableName{}, false
	}
	tableName, isStatic := o.table.Static()
	name, err := warehouse.ParseTableName(tableName)
	return name, isStatic && err == nil
}

// resolveTable returns the table of a message that has only the metadata of namespace.
func (o *extentOutput) resolveTable(namespace string) (warehouse.TableName, error) {
	if o.table == nil {
		return warehouse.ParseTableName(namespace)
	}
	collection := change.ParseNamespace(namespace)
	probeMessage := service.NewMessage(nil)
	probeMessage.MetaSetMut(message.MetaDatabase, collection.Database)
	probeMessage.MetaSetMut(message.MetaCollection, collection.Collection)
	tableName, err := o.table.TryString(probeMessage)
	if err != nil {
		return warehouse.TableName{}, err
	}
	return warehouse.ParseTableName(tableName)
}

// listMonitoredTables implements writer.Monitor.ListTargets. It omits a namespace during its snapshot, when its table
// can be incomplete.
func (o *extentOutput) listMonitoredTables() map[warehouse.TableName][]string {
	targets := map[warehouse.TableName][]string{}
	connectors := o.pipeline.Connectors()
	for _, connector := range connectors {
		report := connector.GetReport()
		for _, collection := range report.Collections {
			name, err := o.resolveTable(collection.Namespace)
			if err == nil && collection.DisabledReason == nil && collection.Snapshot == nil {
				targets[name] = append(targets[name], collection.Namespace)
			}
		}
	}
	if name, ok := o.getStaticTable(); ok && len(connectors) == 0 && o.hasInputEnded.Load() {
		targets[name] = nil
	}
	return targets
}

// listTables implements writer.Config.ListTables.
func (o *extentOutput) listTables() []warehouse.TableName {
	if name, ok := o.getStaticTable(); ok {
		return []warehouse.TableName{name}
	}
	var names []warehouse.TableName
	for _, connector := range o.pipeline.Connectors() {
		for _, collection := range connector.GetReport().Collections {
			if name, err := o.resolveTable(collection.Namespace); err == nil && collection.Phase != status.Unselected {
				names = append(names, name)
			}
		}
	}
	return names
}

// isSnapshotRunning implements writer.Config.IsSnapshotRunning. If a processor renames collections, namespace is
// unknown to the input, and the result is true during the snapshot of any collection.
func (o *extentOutput) isSnapshotRunning(namespace string) bool {
	isAnyRunning := false
	for _, connector := range o.pipeline.Connectors() {
		for _, collection := range connector.GetReport().Collections {
			if collection.Namespace == namespace {
				return collection.Snapshot != nil
			}
			isAnyRunning = isAnyRunning || collection.Snapshot != nil
		}
	}
	return isAnyRunning
}

// checkPreflight checks table_options, and the table if the output's own config determines it.
func (o *extentOutput) checkPreflight(ctx context.Context) error {
	if err := o.checkTableOptions(ctx); err != nil {
		return fatal.PrefixCause(extentComponent, err)
	}
	name, ok := o.getStaticTable()
	if !ok {
		return nil
	}
	_, err := writer.CheckTable(ctx, o.config.Warehouse, name)
	if err == nil && o.config.CurrentTableVersion > 0 {
		err = o.config.Warehouse.CheckCurrentTableName(ctx, name)
	}
	return fatal.PrefixCause(extentComponent, err)
}
