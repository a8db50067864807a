package writer

import (
	"fmt"
	"maps"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// firstValuePolicy promotes each field at its first value, in a pipeline without schema_evolve.
var firstValuePolicy = evolve.Policy{Threshold: 1, Window: 1, MaxColumns: evolve.Defaults.MaxColumns}

// schemaUpdate evolves the schema of a table for one commit.
type schemaUpdate struct {
	update   *evolve.Update
	schema   *schema.Schema
	settings *flatten.Settings
	policy   evolve.Policy
	// promotesAll is true if the commit has rows of a snapshot that is smaller than the policy's window.
	promotesAll bool
	// extractedFields lists the fields that are extracted from packed documents into their own columns.
	extractedFields []string
	// outdatedNamespaces is the result of trackFirstSnapshots.
	outdatedNamespaces []string
	// These describe the schema before the update.
	isNewTable, hadOverflow bool
	initialDemotedCount     int
}

func (c *tableCommitter) beginSchemaUpdate(version *warehouse.Version, batches []*pendingBatch) (*schemaUpdate, error) {
	nextSchema, err := version.Schema()
	if err != nil {
		return nil, err
	}
	priorCounts, err := version.ValueCounts()
	if err != nil {
		return nil, err
	}
	update := &schemaUpdate{
		schema: nextSchema, policy: mergePolicies(batches), isNewTable: len(nextSchema.Fields) == 0,
		hadOverflow: nextSchema.HasOverflow, initialDemotedCount: countDemotedFields(nextSchema),
	}
	for _, batch := range batches {
		if batch.Changes.Len() == 0 {
			continue
		}
		if batch.Changes.ContainsOp(change.Op.HasFields) {
			if err := applyFlattenConfig(c.tableName, nextSchema, batch.Flatten); err != nil {
				return nil, err
			}
		}
		nextSchema.AddNamespace(batch.Namespace)
		nextSchema.HasParsedRows = nextSchema.HasParsedRows || (batch.IsFlat && update.policy.InferStrings)
		update.promotesAll = update.promotesAll || update.policy.IsSmallSnapshot(batch.SnapshotSize)
	}
	update.outdatedNamespaces = c.trackFirstSnapshots(version, nextSchema, batches)
	update.settings = nextSchema.GetSettings()
	update.update = c.tracker.BeginUpdate(nextSchema, priorCounts, update.policy)
	update.extractedFields = update.policy.ListExtractedFields(nextSchema)
	return update, nil
}

// mergePolicies returns the policy of the last batch that has one, with the pins and the highest column limit of all
// batches. Policies differ only if several schema_evolve processors write to one table.
func mergePolicies(batches []*pendingBatch) evolve.Policy {
	policy := firstValuePolicy
	pins := map[string]flatten.Kind{}
	maxColumns := 0
	for _, batch := range batches {
		if batch.Policy != nil {
			policy = *batch.Policy
			maps.Copy(pins, policy.Pins)
			maxColumns = max(maxColumns, policy.MaxColumns)
		}
	}
	policy.Pins = pins
	policy.MaxColumns = max(maxColumns, policy.MaxColumns)
	return policy
}

// applyFlattenConfig records the flatten settings of a new table, and rejects a config that sets a field to another
// value than the table has recorded. The settings determine the names and types of the columns.
func applyFlattenConfig(name warehouse.TableName, tableSchema *schema.Schema, config flatten.Config) error {
	settings := config.Resolve(tableSchema.Flatten)
	if tableSchema.Flatten == nil {
		tableSchema.InitSettings(settings)
	} else if *tableSchema.Flatten != settings {
		recordedFields := tableSchema.Flatten.FormatDifferences(settings)
		return fatal.New(fatal.TableIncompatible,
			fmt.Errorf("table %s was written with kyma_flatten %s, and this pipeline has %s",
				name, recordedFields, settings.FormatDifferences(*tableSchema.Flatten)),
			"Set "+recordedFields+" on kyma_flatten. To change the table's settings instead, run "+
				"kyma-connect resync --reset-schema "+shellescape.Quote(name.String())+".")
	}
	return nil
}

// applySample gives the schema the columns that the first rows need, without deciding any type.
func (u *schemaUpdate) applySample(batches []*pendingBatch) error {
	err := u.observeRows(batches, sampleRowCount, sampleBytes)
	isSampled := u.schema.IsSampled
	u.schema.IsSampled = false
	u.update.Apply(u.promotesAll)
	u.schema.IsSampled = isSampled
	return err
}

// observeRows passes the leading rows to an observer without writing them, until it reaches either limit.
func (u *schemaUpdate) observeRows(batches []*pendingBatch, maxRowCount, maxBytes int) error {
	observer := u.update.NewObserver()
	rowIndex := 0
	for _, batch := range batches {
		for row := range batch.Changes.All() {
			if err := observer.ObserveRow(rowIndex, row, batch.IsFlat); err != nil {
				return row.NewMessageError(batch.Namespace, err)
			}
			rowIndex++
			if maxBytes -= len(row.Doc); maxBytes <= 0 || rowIndex == maxRowCount {
				return nil
			}
		}
	}
	return nil
}

// describeLayout returns a text that changes whenever the schema would store a value in another column. For a new
// table, it also changes with the logical type of a stored column.
func (u *schemaUpdate) describeLayout() string {
	var layout strings.Builder
	for field := range u.schema.AllFields() {
		if u.isNewTable && field.HasNamedColumn() {
			fmt.Fprintln(&layout, field.Logical.Kind, field.Logical.ListDepth)
		}
		if field.Type != flatten.Null {
			fmt.Fprintln(&layout, field.Name, field.Type, field.DemotedBy, field.CoercesOnWrite())
		}
		for _, column := range field.Stored {
			fmt.Fprintln(&layout, field.Name, column.Name, column.Kind, column.HasDynamicMember)
		}
	}
	return layout.String()
}

// logChanges logs the schema drift of a committed update.
func (u *schemaUpdate) logChanges(log Logger, tableName warehouse.TableName) {
	for _, warning := range u.update.Warnings {
		log.Warnf("Schema drift in %s: %s.", tableName, warning)
	}
	for _, namespace := range u.outdatedNamespaces {
		log.Warnf("Table %s keeps its state from before the reset, because a snapshot of %s was resumed or is older "+
			"than that state. The table awaits a new snapshot.", tableName, namespace)
	}
	if u.isNewTable && len(u.schema.Fields) > 0 {
		for _, warning := range u.policy.DescribeIneffectivePins(u.schema) {
			log.Warnf("In %s, %s.", tableName, warning)
		}
	}
	if u.schema.HasOverflow && !u.hadOverflow {
		log.Warnf("Table %s has too many fields for max_columns, %d; the remaining fields are stored in %s. "+
			"If a map is keyed by IDs, a lower flatten_depth stores it in one column.",
			tableName, u.policy.MaxColumns, change.ColumnDynamic)
	}
}

func countDemotedFields(tableSchema *schema.Schema) (demotedCount int) {
	for _, field := range tableSchema.Fields {
		if field.DemotedBy != flatten.Null {
			demotedCount++
		}
	}
	return demotedCount
}
