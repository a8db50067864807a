package evolve

import (
	"bytes"
	"cmp"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Router renders the changes of one batch as flat JSON rows, with the values of untyped fields in _kyma_dynamic.
type Router struct {
	// PlanJSON is the value of the kyma_schema metadata.
	PlanJSON string
	// IsConforming is true if every value of the batch is in a column, unconverted.
	IsConforming bool

	routes    map[string]*rowRoute
	flattener flatten.Flattener[*rowRoute]
	// dynamicJSON holds the current row's members of _kyma_dynamic. rowGroups and dynamicGroups hold the grouped
	// members of the row and of _kyma_dynamic.
	dynamicJSON   []byte
	rowGroups     flatten.GroupWriter
	dynamicGroups flatten.GroupWriter
}

// rowRoute is a copy of the decisions about one field, which later batches change.
type rowRoute struct {
	kind                flatten.Kind
	typedRowCount       int
	coerces, isListType bool
}

var dynamicRoute = &rowRoute{}

// newRouter returns the Router for a batch that has batchCounts, and from which rowSchema has been updated.
func newRouter(rowSchema *schema.Schema, policy Policy, batchCounts schema.Counts) *Router {
	router := &Router{
		PlanJSON:     NewPlan(policy, rowSchema.Fields).String(),
		IsConforming: !rowSchema.HasOverflow,
		routes:       map[string]*rowRoute{},
	}
	for _, field := range rowSchema.Fields {
		route := &rowRoute{
			kind:          field.Type,
			typedRowCount: field.TypedRowCount(),
			coerces:       field.CoercesOnWrite(),
			isListType:    field.Logical.ListDepth > 0,
		}
		if route.kind != flatten.Null || route.isListType {
			router.routes[field.Name] = route
		}
		for class := range batchCounts[field.Name] {
			isList := class.ListDepth > 0 || class.Kind == flatten.MixedList
			isScalarColumn := class.Fits(field.Type, 0) && field.DemotedBy == flatten.Null && !route.coerces
			router.IsConforming = router.IsConforming && (isScalarColumn || (isList && route.isListType))
		}
	}
	router.flattener.SetExtractedFields(policy.ListExtractedFields(rowSchema))
	return router
}

// AppendRow appends the flat row of event, which is at index in the batch.
func (r *Router) AppendRow(
	dst []byte, shape flatten.Shape, namespace string, event *change.Change, index int,
) ([]byte, error) {
	dst = flatten.OpenRow(dst, namespace, event)
	r.dynamicJSON = r.dynamicJSON[:0]
	err := r.flattener.Flatten(shape, event, func(cells []flatten.Cell[*rowRoute]) (err error) {
		dst, err = r.appendCells(dst, cells, index)
		return err
	})
	r.dynamicJSON = r.dynamicGroups.Flush(r.dynamicJSON)
	dst = append(r.rowGroups.Flush(dst), `,"`+change.ColumnDynamic+`":`...)
	if len(r.dynamicJSON) == 0 {
		return append(dst, "null}"...), err
	}
	return append(append(append(dst, '{'), r.dynamicJSON...), "}}"...), err
}

func (r *Router) appendCells(dst []byte, cells []flatten.Cell[*rowRoute], index int) (_ []byte, err error) {
	for i := 0; i < len(cells) && err == nil; i++ {
		cell := &cells[i]
		if cell.Field.State == nil {
			cell.Field.State = cmp.Or(r.routes[cell.Field.Name], dynamicRoute)
		}
		route := cell.Field.State
		// A number is written in its own type, from which a table infers the column type.
		convertedValue := cell.Value
		isInColumn := convertedValue.ConvertExactly(route.kind) ||
			(cell.Kind == flatten.List && route.kind == flatten.Dynamic)
		switch {
		case cell.Kind == flatten.Null:
			dst, err = cell.AppendOrGroup(dst, &r.rowGroups)
		case isInColumn && index < route.typedRowCount, cell.Kind == flatten.List && route.isListType:
			dst, err = cell.AppendMember(dst)
		case route.coerces:
			dst, err = r.appendCoerced(dst, cell, route.kind)
		default:
			r.dynamicJSON, err = cell.AppendOrGroup(r.dynamicJSON, &r.dynamicGroups)
		}
	}
	return dst, err
}

// AppendConformingRow is the fast path of AppendRow for a flat row, if Router.IsConforming is true. It appends
// flatRow with a null _kyma_dynamic, and returns false if a processor has rewritten the system columns of flatRow.
func AppendConformingRow(dst, flatRow []byte, namespace string, event *change.Change) (_ []byte, ok bool) {
	start := len(dst)
	dst = flatten.OpenRow(dst, namespace, event)
	fields, hasPrefix := bytes.CutPrefix(flatRow, dst[start:])
	fields, hasSuffix := bytes.CutSuffix(fields, []byte("}"))
	if !hasPrefix || !hasSuffix || bytes.Contains(fields, []byte("_kyma_")) {
		return dst[:start], false
	}
	return append(append(dst, fields...), `,"`+change.ColumnDynamic+`":null}`...), true
}

func (r *Router) appendCoerced(dst []byte, cell *flatten.Cell[*rowRoute], column flatten.Kind) (_ []byte, err error) {
	originalCell := *cell
	isLossy, ok := cell.Coerce(column)
	switch {
	case !ok:
		r.dynamicJSON, err = cell.AppendMember(r.dynamicJSON)
		return dst, err
	case column == flatten.Long:
		cell.Kind = flatten.Int // This omits the $numberLong wrapper.
	case column == flatten.Timestamp && cell.Number%1000 != 0:
		// $date has no microseconds, so the string is kept, and the output parses it.
		return originalCell.AppendMember(dst)
	case column == flatten.Timestamp:
		cell.Raw = rawbson.Value{Type: rawbson.Date, Data: rawbson.AppendInt64(nil, cell.Number/1000)}
	}
	dst, err = cell.AppendMember(dst)
	if isLossy && err == nil {
		literalCell := cell.NewLiteralCell(originalCell.Raw)
		return literalCell.AppendMember(dst)
	}
	return dst, err
}
