package warehouse

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/schema"
)

var errSchemaUnchanged = errors.New("the schema is unchanged")

// CommitSchema commits the changes that updateSchema makes to the latest schema, if it reports any. It adds no row.
// updateSchema is called again after a conflict.
//
// The commit is a fence. A REST catalog detects a conflict only by the current snapshot, so without a new snapshot a
// concurrent append would overwrite the schema.
func (h *Head) CommitSchema(
	ctx context.Context, updateSchema func(*schema.Schema, schema.Counts) (hasChanged bool),
) (version *Version, hasChanged bool, err error) {
	version, err = h.commitUpdates(ctx, func(baseVersion *Version) ([]table.Update, error) {
		if err := baseVersion.CheckRowLossRecorded(); err != nil {
			return nil, err
		}
		newSchema, err := baseVersion.Schema()
		if err != nil {
			return nil, err
		}
		counts, err := baseVersion.ValueCounts()
		if err != nil {
			return nil, err
		}
		if !updateSchema(newSchema, counts) {
			return nil, errSchemaUnchanged
		}
		return baseVersion.buildSchemaUpdates(newSchema, counts)
	})
	if errors.Is(err, errSchemaUnchanged) {
		version, err = h.GetVersion(false)
		return version, false, err
	}
	return version, err == nil, err
}

func (t *Table) buildSchemaUpdates(newSchema *schema.Schema, counts schema.Counts) ([]table.Update, error) {
	txn, icebergSchema, err := t.stageSchemaUpdate(newSchema)
	if err != nil {
		return nil, err
	}
	stagedTable, err := txn.StagedTable()
	if err != nil {
		return nil, err
	}
	var updates []table.Update
	if icebergSchema.ID != t.icebergTable.Schema().ID {
		const lastAddedSchemaID = -1
		updates = append(updates,
			table.NewAddSchemaUpdate(icebergSchema), table.NewSetCurrentSchemaUpdate(lastAddedSchemaID))
	}
	updates = append(updates, table.NewSetPropertiesUpdate(iceberg.Properties{
		formatProperty: tableFormatVersion, schemaProperty: newSchema.String(), countsProperty: counts.String(),
	}))
	stagedState := *t
	stagedState.icebergTable = newIcebergState(stagedTable.Table) // The fence must name the new schema.
	fenceUpdates, err := stagedState.buildFence(false)
	return append(updates, fenceUpdates...), err
}
