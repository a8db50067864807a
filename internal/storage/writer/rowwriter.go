package writer

import (
	"cmp"
	"math"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// rowWriter writes the rows of one extent. It stores each value in a typed column or in _kyma_dynamic, and passes it to
// an observer. The writers of a commit share its schema, which they lock through update.
type rowWriter struct {
	*schemaUpdate
	encoded            *encodedRows
	extent             *extent.Writer
	columns            []extent.Column
	columnIndexes      map[string]int
	onUnsupportedValue func(namespace, field, description string)

	observer *evolve.Observer
	groups   flatten.GroupWriter
	// element and numbers hold the list elements that are being written.
	element flatten.Value
	numbers rawbson.NumberRun
}

// fieldRoute caches the routing of a field for one extent, so that most values are written without a lock.
type fieldRoute struct {
	directRoutes
	observer      *evolve.FieldObserver // It is nil if the field exceeds max_columns.
	jsonKey       []byte                // It is nil if the field is written as part of its group.
	isResolved    bool
	columnIndex   int
	kind          flatten.Kind
	typedRowCount int
	coerces       bool
	listRoutes    []*nestedRoute
	// These fields cache the observations that were already recorded or passed to onUnsupportedValue.
	dynamicKinds        flatten.Kinds
	hasUnsupportedValue bool
}

func indexColumns(columns []extent.Column) map[string]int {
	columnIndexes := make(map[string]int, len(columns))
	for i, column := range columns {
		columnIndexes[column.Name] = i
	}
	return columnIndexes
}

func (w *rowWriter) writeRows(rows extentRows) error {
	w.observer = w.update.NewObserver()
	var flattener flatten.Flattener[fieldRoute]
	flattener.SetExtractedFields(w.extractedFields)
	row := &change.Change{}
	for _, batchRange := range rows {
		shape := flatten.Shape{Settings: *w.settings, Flat: batchRange.IsFlat}
		for i := batchRange.start; i < batchRange.end; i++ {
			batchRange.Changes.ReadChange(i, row)
			rowIndex := batchRange.batchOffset + i
			w.observer.BeginRow(rowIndex, row)
			err := flattener.Flatten(shape, row, func(cells []flatten.Cell[fieldRoute]) (err error) {
				for j := 0; j < len(cells) && err == nil; j++ {
					cell := &cells[j]
					if node := cell.Field.State.countValue(cell.Classify()); node != nil {
						err = w.extent.WriteLeaf(node, 0, &cell.Value)
					} else {
						err = w.writeCell(batchRange.Namespace, cell, rowIndex)
					}
				}
				return err
			})
			if err != nil {
				return row.NewMessageError(batchRange.Namespace, err)
			}
			w.extent.AddDynamicGroups(&w.groups)
			if err := w.extent.EndRow(batchRange.Namespace, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *rowWriter) writeCell(namespace string, cell *flatten.Cell[fieldRoute], rowIndex int) error {
	route := &cell.Field.State
	value := &cell.Value
	if !route.isResolved {
		w.resolveRoute(cell.Field)
	}
	if value.Kind == flatten.Null {
		return nil
	}
	if route.observer != nil {
		observed := route.observer.ObserveValue(value)
		if observed.Class.ListDepth > 0 {
			listRoute := w.resolveNestedRoute(&route.listRoutes, route.observer, observed, w.columns, w.columnIndexes)
			if listRoute.column != nil {
				return w.writeList(listRoute, w.extent.BeginList(listRoute.columnIndex), 0, value.Raw.Data)
			}
			if observed.Class.Kind != flatten.EmptyList {
				return w.skipValue(observed, value.Raw)
			}
		} else if value.Kind == route.kind && route.typedRowCount == math.MaxInt {
			route.addRoute(route.observer, observed, w.extent.GetNode(route.columnIndex))
		}
	}
	if value.Kind == flatten.List {
		value.Kind = flatten.Dynamic
	}
	if value.Kind >= flatten.Dynamic && !route.hasUnsupportedValue && value.DescribeUnsupported() != "" {
		route.hasUnsupportedValue = true
		w.onUnsupportedValue(namespace, cell.Field.Name, value.DescribeUnsupported())
	}
	if rowIndex < route.typedRowCount && value.ConvertExactly(route.kind) {
		return w.extent.SetValue(route.columnIndex, value)
	}
	if route.coerces {
		raw := value.Raw
		if isLossy, ok := value.Coerce(route.kind); isLossy {
			literalCell := cell.NewLiteralCell(raw)
			return cmp.Or(w.extent.SetValue(route.columnIndex, value), w.writeCell(namespace, &literalCell, rowIndex))
		} else if ok {
			return w.extent.SetValue(route.columnIndex, value)
		}
	}
	if route.jsonKey == nil {
		return cell.AddToGroup(&w.groups, extjson.Relaxed)
	}
	if kind := value.RefinedKind(); route.observer != nil && !route.dynamicKinds.Has(kind) {
		route.dynamicKinds = route.dynamicKinds.With(kind)
		w.recordDynamicKinds(route.observer.Field, route.dynamicKinds)
	}
	return w.extent.AddDynamicValue(route.jsonKey, value)
}

func (w *rowWriter) resolveRoute(cachedField *flatten.Field[fieldRoute]) {
	route := &cachedField.State
	route.isResolved = true
	route.observer = w.observer.TrackField(cachedField.Name)
	// Views read a field that the schema lists from _kyma_dynamic by its full name, so it is not written in a group.
	if route.observer != nil || cachedField.Group == nil {
		route.jsonKey = cachedField.JSONKey()
	}
	if route.observer == nil {
		return
	}
	field := route.observer.Field
	if field.DynamicKey() != field.Name {
		route.jsonKey = extjson.AppendKey(nil, []byte(field.DynamicKey()))
	}
	if field.Type != flatten.Null {
		route.columnIndex = w.columnIndexes[field.Column()]
		route.kind = field.Type
		route.typedRowCount = field.TypedRowCount()
		route.coerces = field.CoercesOnWrite()
	}
}

func (w *rowWriter) recordDynamicKinds(field *schema.Field, kinds flatten.Kinds) {
	w.update.Lock()
	defer w.update.Unlock()
	w.encoded.dynamicKinds[field] |= kinds
}
