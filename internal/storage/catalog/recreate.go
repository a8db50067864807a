package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
)

// lastAddedID refers to the schema, partition spec or sort order that the preceding update added.
const lastAddedID = -1

// recreateTable registers a table in a REST catalog that has no endpoint for that, such as SeaweedFS 4.18's. One staged
// creation replays the content of the file metadataLocation. It returns the location of the catalog's own file.
//
// The table keeps its UUID, properties, field IDs, snapshot IDs and sequence numbers. The protocol cannot keep the IDs
// of schemas or the times of snapshots, so each snapshot gets the current schema and the current time.
func (c *Catalog) recreateTable(
	ctx context.Context, identifier table.Identifier, metadataLocation string,
) (string, error) {
	store := c.client.NewBucket(metadataLocation).SelectStore(metadataLocation)
	storedTable, err := table.NewFromLocation(ctx, identifier, metadataLocation, newIOLoader(store), nil)
	if err != nil {
		return "", err
	}
	metadata := storedTable.Metadata()
	properties := iceberg.Properties{table.PropertyFormatVersion: strconv.Itoa(metadata.FormatVersion())}
	updates := buildDefinitionUpdates(metadata)
	// The catalog assigns the IDs, so the updates are applied locally to predict them.
	predicted, err := table.NewMetadata(
		newPlaceholderSchema(1), nil, table.UnsortedSortOrder, metadata.Location(), maps.Clone(properties))
	if err == nil {
		predicted, err = table.UpdateTableMetadata(predicted, updates, "")
	}
	if err != nil {
		return "", err
	}
	if predicted.DefaultPartitionSpec() != metadata.DefaultPartitionSpec() {
		return "", errors.New("the catalog cannot register a table, and would renumber this table's partition specs")
	}
	updates = append(updates, buildSnapshotUpdates(metadata, predicted.CurrentSchema().ID)...)
	newTable, err := c.icebergCatalog.CreateTable(ctx, identifier, newPlaceholderSchema(1),
		icebergcatalog.WithLocation(metadata.Location()), icebergcatalog.WithProperties(properties),
		icebergcatalog.WithStagedUpdates(updates...))
	if err != nil {
		return "", err
	}
	return newTable.MetadataLocation(), nil
}

func newPlaceholderSchema(fieldID int) *iceberg.Schema {
	return iceberg.NewSchema(0, iceberg.NestedField{ID: fieldID, Name: "unused", Type: iceberg.PrimitiveTypes.String})
}

// buildDefinitionUpdates returns the updates that give a new table everything in metadata except its snapshots.
func buildDefinitionUpdates(metadata table.Metadata) []table.Update {
	updates := []table.Update{
		table.NewAssignUUIDUpdate(metadata.TableUUID()),
		table.NewSetPropertiesUpdate(metadata.Properties()),
		// The last column ID exceeds every ID in the current schema if that column was dropped.
		table.NewAddSchemaUpdate(newPlaceholderSchema(metadata.LastColumnID())),
		table.NewAddSchemaUpdate(metadata.CurrentSchema()),
		table.NewSetCurrentSchemaUpdate(lastAddedID),
	}
	for _, spec := range metadata.PartitionSpecs() {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&spec, false))
		if spec.ID() == metadata.DefaultPartitionSpec() {
			updates = append(updates, table.NewSetDefaultSpecUpdate(lastAddedID))
		}
	}
	if order := metadata.SortOrder(); !order.IsUnsorted() {
		updates = append(updates, table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(lastAddedID))
	}
	return updates
}

// buildSnapshotUpdates returns the updates that add the snapshots and the references of metadata to a new table.
func buildSnapshotUpdates(metadata table.Metadata, schemaID int) (updates []table.Update) {
	snapshots := slices.SortedFunc(slices.Values(metadata.Snapshots()), func(a, b table.Snapshot) int {
		return cmp.Compare(a.SequenceNumber, b.SequenceNumber)
	})
	var nextRowID int64
	for _, snapshot := range snapshots {
		snapshot.TimestampMs = time.Now().UnixMilli()
		snapshot.SchemaID = &schemaID
		if snapshot.FirstRowID != nil && snapshot.AddedRows != nil { // Row ID ranges must be contiguous from 0.
			endRowID := *snapshot.FirstRowID + *snapshot.AddedRows
			snapshot.FirstRowID = new(nextRowID)
			snapshot.AddedRows = new(endRowID - nextRowID)
			nextRowID = endRowID
		}
		updates = append(updates, table.NewAddSnapshotUpdate(&snapshot))
	}
	for name, ref := range metadata.Refs() {
		updates = append(updates, table.NewSetSnapshotRefUpdate(name, ref.SnapshotID, ref.Type, 0, 0, 0))
	}
	return updates
}
