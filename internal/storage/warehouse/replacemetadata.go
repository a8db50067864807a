package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// replaceMetadata writes a substitute for the damaged metadata file at location, and returns that state of the history.
// The substitute is the latest earlier file, or else an empty table, with the loss recorded.
//
// It has the location that the catalog already references, because Glue cannot replace an entry atomically.
func (w *Warehouse) replaceMetadata(
	ctx context.Context, name TableName, location string, options RepairOptions,
) (*Table, *LostHistory, error) {
	history := &Table{Name: name, warehouse: w, ctx: ctx, store: w.NewStore(location)}
	setMetadata := func(metadata table.Metadata) {
		history.icebergTable = newIcebergState(table.New(name.Identifier(), metadata, location, nil, nil))
	}
	metadata, err := history.readEarlierMetadata(location)
	if err != nil {
		return nil, nil, err
	}
	setMetadata(metadata)
	loss, err := history.estimateLaterCommits(options)
	if err != nil {
		return nil, nil, err
	}
	rowLoss, err := history.buildRowLoss(&repairPlan{loss: loss})
	if err != nil {
		return nil, nil, err
	}
	// The current-state table must not be rebuilt from an empty history, or without a collection that is new.
	if currentTable, err := w.LoadCurrentTable(ctx, name); err == nil {
		currentSchema, err := currentTable.StoredSchema()
		if err != nil {
			return nil, nil, err
		}
		namespaces := slices.Concat(rowLoss.Namespaces, currentSchema.Namespaces)
		rowLoss.Namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	} else if !errors.Is(err, ErrNoTable) && !fatal.IsFatal(err) {
		return nil, nil, err
	}
	lossJSON, _ := json.Marshal(rowLoss) // Every member is serializable.
	metadata, err = table.UpdateTableMetadata(metadata, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{
		nameProperty:        name.String(),
		rowLossProperty:     string(lossJSON),
		lostHistoryProperty: appendLostHistory(history.ListLostHistory(), *loss),
	})}, "")
	if err != nil {
		return nil, nil, err
	}
	setMetadata(metadata)
	metadataJSON, err := json.Marshal(metadata)
	if err == nil && !options.DryRun {
		err = history.WriteFile(location, metadataJSON)
		history.ScheduleHintCheck()
	}
	return history, loss, err
}

// readEarlierMetadata returns the latest valid file of the table that precedes the one at location, or else the
// metadata of an empty table.
func (t *Table) readEarlierMetadata(location string) (table.Metadata, error) {
	directory := strings.TrimSuffix(location, "/metadata/"+path.Base(location))
	files, err := t.store.ListFiles(t.ctx, directory+"/metadata")
	if err != nil {
		return nil, err
	}
	slices.SortFunc(files, func(a, b objectstore.FileInfo) int {
		return cmp.Or(cmp.Compare(catalog.ParseMetadataVersion(b.Location), catalog.ParseMetadataVersion(a.Location)),
			b.ModTime.Compare(a.ModTime))
	})
	lostVersion := catalog.ParseMetadataVersion(location)
	for _, file := range files {
		if !File(file).IsMetadata() || catalog.ParseMetadataVersion(file.Location) >= lostVersion {
			continue
		}
		metadataJSON, err := t.ReadFile(file.Location)
		if objectstore.IgnoreNotExist(err) != nil {
			return nil, err
		}
		metadata, err := table.ParseMetadataBytes(metadataJSON)
		if err == nil && belongsToTable(metadata.Properties(), t.Name) {
			return metadata, nil
		}
	}
	definition := buildTableDefinition(t.Name, directory)
	return table.NewMetadata(definition.Schema, nil, table.UnsortedSortOrder, directory, definition.Properties)
}

// belongsToTable reports whether properties are from a metadata file of the history name. An archived history has its
// original name in the files that precede its rename.
func belongsToTable(properties iceberg.Properties, name TableName) bool {
	var mark archiveMark
	_ = json.Unmarshal([]byte(properties[archiveProperty]), &mark) // The property is usually absent.
	origin, err := ParseTableName(mark.Origin)
	return properties[nameProperty] == name.String() || (err == nil && origin.GetArchiveName(mark.ResetAt) == name)
}

// estimateLaterCommits returns the loss of the commits that followed t, from the extents that they have left. Those are
// not recovered, because the types of their values were in the lost schema.
func (t *Table) estimateLaterCommits(options RepairOptions) (*LostHistory, error) {
	if t.icebergTable.CurrentSnapshot() == nil {
		return newUnknownLoss(), nil
	}
	var dataFiles []iceberg.DataFile
	names, err := new(ReferenceReader).listSnapshotFiles(t, t.icebergTable.Metadata().Snapshots(), ignoreDamage)
	if err == nil {
		dataFiles, err = t.listUnaccountedExtents(names, options)
	}
	var loss *LostHistory
	for _, dataFile := range dataFiles {
		if !rewrittenExtentPattern.MatchString(dataFile.FilePath()) {
			loss = mergeLosses(loss, newExtentLoss(newExtent(dataFile)))
		}
	}
	if loss == nil {
		loss = newUnknownLoss()
		loss.From = t.GetUpdateTime().Truncate(time.Second)
	}
	return loss, err
}
