package pushdown

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// formatAccumulatorName returns the $group output field for function over column, or for count(*) if column is nil.
func (g *Grouping) formatAccumulatorName(function string, column *Column) string {
	if column == nil {
		return function
	}
	return fmt.Sprint(function, slices.Index(g.checkedColumns, column))
}

func formatKeyName(i int) string { return fmt.Sprint("key", i) }

func formatKeySumName(i int) string { return fmt.Sprint("keysum", i) }

func formatFlagName(i int) string { return fmt.Sprint("irregular", i) }

// listFlaggedColumns returns the keys and checked columns that hold strings or decimals. The server groups and orders a
// symbol as a string, and an irregular decimal as any other, so a key, a minimum or a maximum may not reveal them.
func (g *Grouping) listFlaggedColumns() (columns []*Column) {
	for _, column := range slices.Concat(g.Keys, g.checkedColumns) {
		isFlagged := column.Kind == flatten.Decimal || slices.Contains(g.table.getOrderedTypes(column), rawbson.String)
		if isFlagged && !slices.Contains(columns, column) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (g *Grouping) buildGroupStage() bson.D {
	var id any
	if len(g.Keys) == 1 {
		id = "$" + g.Keys[0].Path
	} else if len(g.Keys) > 1 {
		keys := bson.D{}
		for i, column := range g.Keys {
			keys = append(keys, bson.E{Key: formatKeyName(i), Value: "$" + column.Path})
		}
		id = keys
	}
	fields := newDocument("_id", id)
	addAccumulator := func(function string, column *Column, operator string, operand any) {
		name := g.formatAccumulatorName(function, column)
		fields = append(fields, bson.E{Key: name, Value: newDocument(operator, operand)})
	}
	for _, column := range g.checkedColumns {
		addAccumulator("min", column, "$min", "$"+column.Path)
		addAccumulator("max", column, "$max", "$"+column.Path)
		if column.isNumeric() {
			addAccumulator("sum", column, "$sum", "$"+column.Path)
		}
		if column.Kind == flatten.Decimal {
			addAccumulator("rows", column, "$sum", 1)
		}
	}
	for i, column := range g.Keys {
		if column.isNumeric() && column.Kind != flatten.Decimal {
			fields = append(fields, bson.E{Key: formatKeySumName(i), Value: newDocument("$sum", "$"+column.Path)})
		}
	}
	for i, column := range g.listFlaggedColumns() {
		isIrregular := newDocument("$eq", bson.A{newDocument("$type", "$"+column.Path), "symbol"})
		if column.Kind == flatten.Decimal {
			isIrregular = newIrregularDecimalExpression(column)
		}
		fields = append(fields, bson.E{Key: formatFlagName(i), Value: newDocument("$max", isIrregular)})
	}
	for _, partial := range g.Partials {
		if partial.column == nil {
			addAccumulator("count", nil, "$sum", 1)
		} else if partial.function == "count" {
			isNotNull := newDocument("$gt", bson.A{"$" + partial.column.Path, nil})
			addAccumulator("count", partial.column, "$sum", newDocument("$cond", bson.A{isNotNull, 1, 0}))
		}
	}
	return newDocument("$group", fields)
}

// AppendGroupValues appends the keys and then the partial aggregates of group, a $group result, to values. If the group
// contains a value for which the server's result may differ from SQL's, mismatchedColumn is that value's column.
func (g *Grouping) AppendGroupValues(
	values []flatten.Value, group []byte,
) (_ []flatten.Value, mismatchedColumn *Column) {
	for i, column := range g.Keys {
		key := rawbson.Lookup(group, "_id")
		if len(g.Keys) > 1 {
			key = rawbson.Lookup(key.Data, formatKeyName(i))
		}
		value, ok := g.convertOrderedValue(column, key)
		values = append(values, value)
		if !ok || mayHideMismatchedNumber(value, rawbson.Lookup(group, formatKeySumName(i)).Type) {
			return values, column
		}
	}
	for _, column := range g.checkedColumns {
		if !g.hasOnlyOrderedValues(column, group) {
			return values, column
		}
	}
	for i, column := range g.listFlaggedColumns() {
		if g.convertValue(rawbson.Lookup(group, formatFlagName(i))).Number != 0 {
			return values, column
		}
	}
	for _, partial := range g.Partials {
		readAccumulator := func(function string) flatten.Value {
			return g.convertValue(rawbson.Lookup(group, g.formatAccumulatorName(function, partial.column)))
		}
		value := readAccumulator(partial.function)
		if partial.function == "sum" && readAccumulator("min").Kind == flatten.Null {
			value.Kind = flatten.Null // The sum of no values is 0 on the server and NULL in SQL.
		}
		if value.Kind != flatten.Null && !value.ConvertExactly(partial.Kind) {
			return values, partial.column
		}
		values = append(values, value)
	}
	return values, nil
}

// mayHideMismatchedNumber reports whether the group of key may contain an equal number that does not fit the key's
// column: a decimal, or -0.0 in an integer column. sumType, the type of the sum of the group's key values, reveals
// both. A $type expression would too, but it prevents MongoDB 8.0 from running $group in its slot-based engine.
func mayHideMismatchedNumber(key flatten.Value, sumType rawbson.Type) bool {
	isIntegerZero := (key.Kind == flatten.Int || key.Kind == flatten.Long) && key.Number == 0
	return sumType == rawbson.Decimal128 || (sumType == rawbson.Double && isIntegerZero)
}

func (g *Grouping) convertValue(raw rawbson.Value) flatten.Value {
	if raw.Type == rawbson.Missing {
		return flatten.Value{}
	}
	return g.table.Flatten.NewValue(raw)
}

// convertOrderedValue converts raw to the type of column. ok is true if the server groups and orders raw as SQL does.
func (g *Grouping) convertOrderedValue(column *Column, raw rawbson.Value) (_ flatten.Value, ok bool) {
	value := g.convertValue(raw)
	ok = value.Kind == flatten.Null || (slices.Contains(g.table.getOrderedTypes(column), raw.Type) &&
		!slices.Contains(g.uncheckedTypes[column], raw.Type) && value.ConvertExactly(column.Kind))
	return value, ok
}

// hasOnlyOrderedValues reports whether every value of column in group would pass convertOrderedValue, using only the
// minimum, maximum and sum. The server orders by type first, so a value of another type is the minimum or the maximum.
// A fraction or a decimal among the numbers changes the type of the sum.
func (g *Grouping) hasOnlyOrderedValues(column *Column, group []byte) bool {
	readAccumulator := func(function string) rawbson.Value {
		return rawbson.Lookup(group, g.formatAccumulatorName(function, column))
	}
	for _, function := range []string{"min", "max"} {
		value, ok := g.convertOrderedValue(column, readAccumulator(function))
		// Beyond exactIntegerLimit, a long that no double represents could lie between the minimum and the maximum.
		if !ok || (value.Kind == flatten.Real && !(math.Abs(value.Float()) < exactIntegerLimit)) {
			return false
		}
		// Below exactIntegerLimit, the 34 digits of a Decimal128 represent every intermediate sum with its 18 decimals.
		if value.Kind == flatten.Decimal {
			extremum, _ := strconv.ParseFloat(value.Raw.Decimal().String(), 64)
			if math.Abs(extremum)*float64(g.convertValue(readAccumulator("rows")).Number) >= exactIntegerLimit {
				return false
			}
		}
	}
	sumType := readAccumulator("sum").Type
	return column.Kind == flatten.Decimal ||
		(sumType != rawbson.Decimal128 && (sumType != rawbson.Double || column.Kind == flatten.Real))
}
