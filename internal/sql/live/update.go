package live

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// schemaUpdate extends a copy of a collection's schema, in the way that a commit extends the schema of a table.
type schemaUpdate struct {
	table     *collectionTable
	nextState *schemaState
	update    *evolve.Update
	observer  *evolve.Observer
	// observedNames is the set of the fields to observe, or nil for all fields.
	observedNames map[string]bool
	flattener     flatten.Flattener[observedField]
	documentCount int
	keyText       []byte
}

// observedField caches the observer of a field, which is nil if the field is not observed.
type observedField struct {
	isResolved bool
	observer   *evolve.FieldObserver
	lastType   rawbson.Type
}

// beginUpdate starts an update that observes the fields in observedNames, or all fields if that is nil. The other
// fields of a projected document may be incomplete.
func (t *collectionTable) beginUpdate(observedNames map[string]bool) (*schemaUpdate, error) {
	nextSchema, err := schema.Parse(t.state.schema.String())
	if err != nil {
		return nil, err
	}
	nextState := &schemaState{nextSchema, schema.Counts{}, map[string][]rawbson.Type{}}
	nextState.counts.Merge(t.state.counts)
	maps.Copy(nextState.sampledTypes, t.state.sampledTypes)
	update := &schemaUpdate{table: t, nextState: nextState, observedNames: observedNames}
	update.update = new(evolve.Tracker).BeginUpdate(nextSchema, nextState.counts, t.policy)
	update.observer = update.update.NewObserver()
	update.flattener.SetExtractedFields(t.policy.ListExtractedFields(nextSchema))
	return update, nil
}

func (u *schemaUpdate) isObserved(name string) bool {
	return u.observedNames == nil || u.observedNames[name]
}

func (u *schemaUpdate) observeDocuments(documents ...[]byte) error {
	for _, document := range documents {
		row := change.Change{Doc: document}
		id := rawbson.Lookup(document, schema.KeyName)
		row.Key, u.keyText = extractKey(u.keyText[:0], id)
		if row.Key.Type != "" && u.isObserved(schema.KeyName) {
			u.observer.BeginRow(u.documentCount, &row)
			u.recordType(schema.KeyName, id.Type)
		} else {
			u.observer.BeginRow(u.documentCount, &change.Change{Op: change.Truncate}) // This sets only the row index.
		}
		u.documentCount++
		if err := u.flattener.Flatten(u.table.shape, &row, u.observeCells); err != nil {
			return u.table.wrapDocumentError(document, err)
		}
	}
	return nil
}

func (u *schemaUpdate) observeCells(cells []flatten.Cell[observedField]) error {
	for i := range cells {
		cell := &cells[i]
		field := &cell.Field.State
		if !field.isResolved && u.isObserved(cell.Field.Name) {
			field.observer = u.observer.TrackField(cell.Field.Name)
		}
		field.isResolved = true
		if field.observer == nil {
			continue
		}
		if cell.Raw.Type != field.lastType {
			field.lastType = cell.Raw.Type
			u.recordType(cell.Field.Name, cell.Raw.Type)
		}
		if err := field.observer.ObserveDeeply(&cell.Value); err != nil {
			return err
		}
	}
	return nil
}

func (u *schemaUpdate) recordType(name string, bsonType rawbson.Type) {
	if types := u.nextState.sampledTypes[name]; !slices.Contains(types, bsonType) {
		u.nextState.sampledTypes[name] = append(slices.Clip(types), bsonType)
	}
}

// buildState ends the update, and returns the schema that covers the observed values.
func (u *schemaUpdate) buildState() *schemaState {
	u.update.Apply(true)
	u.nextState.counts.Merge(u.update.Counts)
	return u.nextState
}

// extractKey returns the key of id, and buffer with the key's text appended. It returns the zero Key if id is missing
// or invalid, which can happen in a MongoDB view.
func extractKey(buffer []byte, id rawbson.Value) (change.Key, []byte) {
	key, buffer, err := change.AppendKey(buffer, id)
	if err != nil {
		return change.Key{}, buffer
	}
	return key, buffer
}

func describeDocument(document []byte) string {
	key, _ := extractKey(nil, rawbson.Lookup(document, schema.KeyName))
	if key.Type == "" {
		return "a document"
	}
	return fmt.Sprintf("the document %.200q", key.Text)
}

func (t *collectionTable) wrapDocumentError(document []byte, cause error) error {
	return fmt.Errorf("cannot read %s of %s: %w", describeDocument(document), t.namespace, cause)
}
