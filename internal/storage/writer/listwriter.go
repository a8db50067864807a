package writer

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// nestedRoute caches the destination of one class of a field's lists, or of a member's values.
type nestedRoute struct {
	observed *evolve.ObservedClass
	// column is nil if the extent has no column for the class. columnIndex is its index in the extent or the struct.
	column      *extent.Column
	columnIndex int
	// structRoute is set if column has structs.
	structRoute *structRoute
}

// memberRoutes caches the destinations of the values of one member of a struct.
type memberRoutes struct {
	directRoutes
	nested []*nestedRoute
}

// structRoute caches the destinations of the members of one stored struct.
type structRoute struct {
	columnIndexes map[string]int
	// lastStruct[i] is the number of the last struct that had a value for the member column at index i.
	lastStruct  []int
	structCount int
	// dynamicJSON is the current struct's _kyma_dynamic, without its closing brace.
	dynamicJSON []byte
}

// resolveNestedRoute returns the route for observed, a class of the values of fieldObserver. columns and columnIndexes
// describe the enclosing extent or struct. routes caches the results.
func (w *rowWriter) resolveNestedRoute(
	routes *[]*nestedRoute, fieldObserver *evolve.FieldObserver, observed *evolve.ObservedClass,
	columns []extent.Column, columnIndexes map[string]int,
) *nestedRoute {
	for _, route := range *routes {
		if route.observed == observed {
			return route
		}
	}
	route := &nestedRoute{observed: observed}
	*routes = append(*routes, route)
	w.update.Lock()
	storedColumn := fieldObserver.Field.FindStored(observed.Class)
	w.update.Unlock()
	if storedColumn == nil || storedColumn.Name == "" {
		return route
	}
	route.columnIndex = columnIndexes[storedColumn.Name]
	route.column = &columns[route.columnIndex]
	if observed.Struct != nil {
		route.structRoute = &structRoute{
			columnIndexes: indexColumns(route.column.Members), lastStruct: make([]int, len(route.column.Members)),
		}
	}
	return route
}

// skipValue counts the members of a value for which the extent has no column.
func (w *rowWriter) skipValue(observed *evolve.ObservedClass, value rawbson.Value) error {
	w.encoded.hasSkippedValues.Store(true)
	if observed.Struct == nil {
		return nil
	}
	return observed.Struct.ObserveStructs(value)
}

// writeNested writes raw, which has the class of route or is an element of such a list, as the value of node.
func (w *rowWriter) writeNested(route *nestedRoute, node *extent.Node, repetitionLevel int16, raw rawbson.Value) error {
	switch {
	case raw.Type == rawbson.Null || raw.Type == rawbson.Undefined:
		w.extent.WriteNull(node, repetitionLevel)
		return nil
	case node.Element != nil:
		return w.writeList(route, node, repetitionLevel, raw.Data)
	case node.Members != nil:
		return w.writeStruct(route, node, repetitionLevel, raw.Data)
	case raw.Type == rawbson.String && route.column.Kind == flatten.String: // Its class guarantees valid UTF-8.
		w.extent.WriteTextLeaf(node, repetitionLevel, raw.Text())
		return nil
	default:
		w.element.SetRaw(raw, w.settings)
		return w.writeLeaf(route, node, repetitionLevel, &w.element)
	}
}

func (w *rowWriter) writeLeaf(
	route *nestedRoute, node *extent.Node, repetitionLevel int16, value *flatten.Value,
) error {
	value.ConvertExactly(route.column.Kind) // The class of the value guarantees that this succeeds, or that it is JSON.
	return w.extent.WriteLeaf(node, repetitionLevel, value)
}

func (w *rowWriter) writeList(route *nestedRoute, node *extent.Node, repetitionLevel int16, array []byte) error {
	elements := rawbson.NewIterator(array)
	isEmpty := true
	kind := route.column.Kind
	hasNumbers := kind == flatten.Int || kind == flatten.Long || kind == flatten.Real
	for {
		if hasNumbers && elements.IsBeforeNumber() && elements.NextNumbers(&w.numbers) {
			w.writeNumbers(node, repetitionLevel, kind)
		} else if !elements.Next() {
			break
		} else if err := w.writeNested(route, node.Element, repetitionLevel, elements.Value()); err != nil {
			return err
		}
		repetitionLevel = node.ElementRepetitionLevel
		isEmpty = false
	}
	if isEmpty {
		w.extent.WriteEmptyList(node, repetitionLevel)
	}
	return elements.Err()
}

// writeNumbers writes w.numbers as elements of the list node, which have kind.
func (w *rowWriter) writeNumbers(node *extent.Node, repetitionLevel int16, kind flatten.Kind) {
	numbers := w.numbers.Values()
	if numberKind := flatten.GetNumberKind(w.numbers.Type); numberKind != kind {
		for i, number := range numbers {
			value := flatten.Value{Kind: numberKind, Number: number}
			value.ConvertExactly(kind)
			numbers[i] = value.Number
		}
	}
	w.extent.WriteNumbers(node, repetitionLevel, numbers)
}

func (w *rowWriter) writeStruct(route *nestedRoute, node *extent.Node, repetitionLevel int16, object []byte) error {
	state := route.structRoute
	state.structCount++
	state.dynamicJSON = state.dynamicJSON[:0]
	err := route.observed.Struct.ForEachMember(object, func(member *evolve.Member, value *flatten.Value) error {
		switch {
		case value.Kind == flatten.Null:
			return nil
		case member.Observer == nil:
			return state.addDynamicMember(member.Name, value)
		}
		routes, _ := member.State.(*memberRoutes)
		if routes == nil {
			routes = &memberRoutes{}
			member.State = routes
		}
		if leaf := routes.countValue(value.Classify()); leaf != nil {
			state.lastStruct[leaf.MemberIndex] = state.structCount
			return w.extent.WriteLeaf(leaf, repetitionLevel, value)
		}
		return w.writeMember(route, node, repetitionLevel, member.Observer, routes, value)
	})
	if len(state.dynamicJSON) > 0 {
		if columnIndex, ok := state.columnIndexes[change.ColumnDynamic]; ok {
			w.extent.WriteTextLeaf(node.Members[columnIndex], repetitionLevel, append(state.dynamicJSON, '}'))
			state.lastStruct[columnIndex] = state.structCount
		} else {
			w.encoded.hasSkippedValues.Store(true)
		}
	}
	for i, lastStruct := range state.lastStruct {
		if lastStruct != state.structCount {
			w.extent.WriteNull(node.Members[i], repetitionLevel)
		}
	}
	return err
}

// writeMember writes the value of a member of the struct structNode, which has parentRoute.
func (w *rowWriter) writeMember(
	parentRoute *nestedRoute, structNode *extent.Node, repetitionLevel int16, observer *evolve.FieldObserver,
	routes *memberRoutes, value *flatten.Value,
) error {
	observed := observer.ObserveValue(value)
	state := parentRoute.structRoute
	route := w.resolveNestedRoute(&routes.nested, observer, observed, parentRoute.column.Members, state.columnIndexes)
	if route.column == nil {
		return w.skipValue(observed, value.Raw)
	}
	state.lastStruct[route.columnIndex] = state.structCount
	node := structNode.Members[route.columnIndex]
	if node.Element == nil && node.Members == nil {
		if value.Kind == route.column.Kind {
			routes.addRoute(observer, observed, node)
		}
		return w.writeLeaf(route, node, repetitionLevel, value)
	}
	return w.writeNested(route, node, repetitionLevel, value.Raw)
}

func (s *structRoute) addDynamicMember(name string, value *flatten.Value) (err error) {
	separator := byte(',')
	if len(s.dynamicJSON) == 0 {
		separator = '{'
	}
	s.dynamicJSON, err = value.AppendJSON(extjson.AppendKey(append(s.dynamicJSON, separator), []byte(name)))
	return err
}
