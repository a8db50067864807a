package warehouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
)

// resetRecord is the state entry of a table's latest reset. Its JSON tags are stored names.
//
// No catalog can rename one table and create another atomically, so a reset has these steps:
//  1. The record is saved. Alone, it has no effect.
//  2. A fence marks the history with archiveProperty. It then accepts no rows.
//  3. The history is renamed. Only the record shows that the name has not simply been dropped.
//  4. The successor is created, and the record gets IsFinished.
//
// After step 2, any process that is about to write the table performs the remaining steps.
type resetRecord struct {
	ResetAt    time.Time `json:"reset_at"`
	IsFinished bool      `json:"finished,omitempty"`
}

// BuildResetKey returns the key of the state entry that a reset of the table name leaves.
func BuildResetKey(name TableName) string { return "schema_reset." + name.String() }

// readResetRecord returns nil if the table has had no reset.
func (w *Warehouse) readResetRecord(ctx context.Context, name TableName) (*resetRecord, error) {
	recordJSON, found, err := w.StateStore().Get(ctx, BuildResetKey(name))
	if !found {
		return nil, err
	}
	record := &resetRecord{}
	_ = json.Unmarshal(recordJSON, record) // A corrupt record names no archived history.
	return record, nil
}

func (w *Warehouse) saveResetRecord(ctx context.Context, name TableName, record resetRecord) error {
	recordJSON, _ := json.Marshal(record) // Every member is serializable.
	_, err := w.StateStore().Put(ctx, BuildResetKey(name), recordJSON, nil, true)
	return err
}

// IsBeingArchived reports whether a reset has marked t, and has not replaced it with its successor.
func (t *Table) IsBeingArchived() bool {
	mark, isMarked := t.getArchiveMark()
	return isMarked && mark.Origin == t.Name.String()
}

func newResetError(name TableName) error {
	return fatal.New(fatal.TableIncompatible,
		fmt.Errorf("resync --reset-schema replaced the history of table %s while it was being written", name),
		"Nothing is lost. Start this pipeline again, with the kyma_flatten settings of the reset.")
}

// ResetTable archives the history name, and creates an empty one that awaits a snapshot of each of its collections.
func (w *Warehouse) ResetTable(ctx context.Context, name TableName) error {
	resetAt := time.Now().UTC()
	for {
		_, err := w.catalog.LoadTable(ctx, name.GetArchiveName(resetAt).Identifier())
		if errors.Is(err, ErrNoTable) {
			break
		}
		if err != nil {
			return err
		}
		resetAt = resetAt.Add(time.Second)
	}
	if err := w.saveResetRecord(ctx, name, resetRecord{ResetAt: resetAt}); err != nil {
		return err
	}
	_, err := w.NewHead(ctx, name).commitUpdates(ctx, func(version *Version) ([]table.Update, error) {
		if err := version.CheckRowLossRecorded(); err != nil {
			return nil, err
		}
		if version.IsBeingArchived() {
			return nil, fmt.Errorf("another process is resetting table %s", name)
		}
		markJSON, _ := json.Marshal(archiveMark{Origin: name.String(), ResetAt: resetAt}) // It is serializable.
		updates, err := version.buildFence(false)
		properties := iceberg.Properties{archiveProperty: string(markJSON)}
		return append(updates, table.NewSetPropertiesUpdate(properties)), err
	})
	if err != nil {
		return err
	}
	_, err = w.ResumeReset(ctx, name)
	return err
}

// ResumeReset performs the remaining steps of an interrupted ResetTable, if there are any, and then calls LoadTable.
func (w *Warehouse) ResumeReset(ctx context.Context, name TableName) (*Table, error) {
	history, err := w.LoadTable(ctx, name)
	var resetAt time.Time
	switch {
	case err == nil && !history.IsBeingArchived():
		return history, nil
	case err == nil:
		mark, _ := history.getArchiveMark()
		resetAt = mark.ResetAt
		// The record can be that of a concurrent reset, which has failed.
		if err = w.saveResetRecord(ctx, name, resetRecord{ResetAt: resetAt}); err == nil {
			err = w.renameToArchive(ctx, history, name.GetArchiveName(resetAt))
		}
	case errors.Is(err, ErrNoTable) || errors.Is(err, table.ErrCommitFailed): // The latter is a partial rename in Glue.
		record, recordErr := w.readResetRecord(ctx, name)
		if recordErr != nil {
			return nil, recordErr
		}
		if record == nil || record.IsFinished {
			return nil, err
		}
		resetAt = record.ResetAt
		if errors.Is(err, ErrNoTable) {
			err = nil
		} else {
			err = w.catalog.RenameTable(ctx, name.Identifier(), name.GetArchiveName(resetAt).Identifier())
		}
	}
	if err == nil {
		err = w.finishReset(ctx, name, resetAt)
	}
	if err != nil {
		return nil, err
	}
	return w.LoadTable(ctx, name)
}

// renameToArchive removes the mark of history if the catalog permanently rejects the rename, so that it stays writable.
func (w *Warehouse) renameToArchive(ctx context.Context, history *Table, archiveName TableName) error {
	identifier := history.Name.Identifier()
	err := w.catalog.RenameTable(ctx, identifier, archiveName.Identifier())
	if errors.Is(err, errors.ErrUnsupported) {
		err = w.renameByRegistration(ctx, history.Name, archiveName)
	}
	if errors.Is(err, ErrNoTable) || errors.Is(err, catalog.ErrTableExists) { // Another process has renamed it.
		return nil
	}
	if !fatal.IsFatal(err) {
		return err
	}
	if _, loadErr := w.catalog.LoadTable(ctx, archiveName.Identifier()); errors.Is(loadErr, ErrNoTable) {
		err = errors.Join(err, w.catalog.CommitUpdates(ctx, identifier,
			[]table.Requirement{table.AssertTableUUID(history.icebergTable.Metadata().TableUUID())},
			[]table.Update{table.NewRemovePropertiesUpdate([]string{archiveProperty})}))
	}
	return fatal.PrefixCause("cannot rename the history of table "+history.Name.String(), err)
}

// renameByRegistration renames a marked history in a catalog that has no such operation.
func (w *Warehouse) renameByRegistration(ctx context.Context, name, archiveName TableName) error {
	history, err := w.LoadTable(ctx, name)
	if err != nil || !history.IsBeingArchived() { // Another process has created the successor.
		return err
	}
	_, err = w.catalog.RegisterTable(ctx, archiveName.Identifier(), history.icebergTable.MetadataLocation())
	if err != nil {
		return err
	}
	if history, err = w.LoadTable(ctx, name); err != nil || !history.IsBeingArchived() {
		return err
	}
	return w.catalog.DropTable(ctx, name.Identifier())
}

// loadArchive loads the history that the reset at resetAt has renamed. Glue needs the name that the table's
// properties have, which is the original one until finishReset.
func (w *Warehouse) loadArchive(ctx context.Context, name TableName, resetAt time.Time) (*Table, error) {
	archiveName := name.GetArchiveName(resetAt)
	catalogTable, err := w.catalog.LoadTable(ctx, archiveName.Identifier())
	if err != nil {
		return nil, fatal.PrefixCause("cannot load table "+archiveName.String(), err)
	}
	if w.catalog.Kind() == catalog.Glue && catalogTable.Metadata().Properties()[nameProperty] == name.String() {
		archiveName = name
	}
	return w.newTable(ctx, archiveName, catalogTable, false)
}

// finishReset creates the successor of a renamed history. It returns ErrNoTable if that history has been dropped.
func (w *Warehouse) finishReset(ctx context.Context, name TableName, resetAt time.Time) error {
	archive, err := w.loadArchive(ctx, name, resetAt)
	if err != nil {
		return err
	}
	archiveName := name.GetArchiveName(resetAt)
	properties := iceberg.Properties{nameProperty: archiveName.String(), CurrentTableProperty: ""}
	updates := []table.Update{table.NewSetPropertiesUpdate(properties)}
	if err := w.catalog.CommitUpdates(ctx, archiveName.Identifier(), nil, updates); err != nil {
		return fatal.PrefixCause("cannot commit to table "+archiveName.String(), err)
	}
	definition := buildTableDefinition(name, w.ProposeDirectory(name, getDirectoryVariant(archive.GetUUID())))
	if err := archive.writeSuccessorProperties(archiveName, definition.Properties); err != nil {
		return err
	}
	if err := w.createSuccessor(ctx, name, archiveName, definition); err != nil {
		return fatal.PrefixCause("cannot create table "+name.String(), err)
	}
	return w.saveResetRecord(ctx, name, resetRecord{ResetAt: resetAt, IsFinished: true})
}

// getDirectoryVariant returns the last group of a UUID, which is random in every version.
func getDirectoryVariant(uuidText string) string {
	_, variant, _ := strings.CutLast(uuidText, "-")
	return variant
}

// createSuccessor succeeds if another process creates the table first.
//
// A REST catalog can derive the directory from the name that a table has at its creation, and would then assign that
// of the archived history. The table is therefore created under a name that was never used.
func (w *Warehouse) createSuccessor(
	ctx context.Context, name, archiveName TableName, definition catalog.TableDefinition,
) error {
	if w.catalog.Kind() == catalog.REST {
		// Without HistorySuffix, the table is in no listing.
		stagingIdentifier := TableName{name.Schema, archiveName.Table + "_next"}.escapeIdentifier()
		_, err := w.catalog.CreateTable(ctx, stagingIdentifier, definition)
		if err != nil && !errors.Is(err, catalog.ErrTableExists) {
			return err
		}
		err = w.catalog.RenameTable(ctx, stagingIdentifier, name.Identifier())
		if err == nil || errors.Is(err, ErrNoTable) {
			return nil
		}
		if !errors.Is(err, catalog.ErrTableExists) && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		if err := w.catalog.DropTable(ctx, stagingIdentifier); err != nil {
			return err
		}
		definition.PrefersLocation = true
	}
	if _, err := w.catalog.CreateTable(ctx, name.Identifier(), definition); !errors.Is(err, catalog.ErrTableExists) {
		return err
	}
	return nil
}

// loadForWriting is LoadOrCreateTable after ResumeReset. If a table that has had a reset was dropped, it is created in
// a new directory, because an archived history can have the default one.
func (w *Warehouse) loadForWriting(ctx context.Context, name TableName) (*Table, error) {
	if history, err := w.ResumeReset(ctx, name); !errors.Is(err, ErrNoTable) {
		return history, err
	}
	record, err := w.readResetRecord(ctx, name)
	if err != nil {
		return nil, err
	}
	if record != nil {
		definition := buildTableDefinition(name, w.ProposeDirectory(name, getDirectoryVariant(uuid.New().String())))
		if err := w.createSuccessor(ctx, name, name.GetArchiveName(time.Now()), definition); err != nil {
			return nil, fatal.PrefixCause("cannot create table "+name.String(), err)
		}
	}
	return w.LoadOrCreateTable(ctx, name)
}
