package verify

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// rowDigest is a hash of the values of a document or a row. It is a sum with one term per value, so it can be computed
// from an extent one column at a time.
//
// The same value may be in a scalar column in one row, and in a wider column or in _kyma_dynamic in another. A term
// therefore depends only on the value and its position, and not on the column that stores it.
type rowDigest struct {
	sum uint64
	// terms, unless it is nil, collects the terms of the sum.
	terms *columnTerms
}

func newRowDigest(tracksColumns bool) rowDigest {
	if tracksColumns {
		return rowDigest{terms: newColumnTerms()}
	}
	return rowDigest{}
}

func (d *rowDigest) addTerm(field *comparedField, term uint64) {
	d.sum += term
	if d.terms != nil {
		d.terms.addTerm(field, term)
	}
}

// subtract removes the terms of other from d.
func (d *rowDigest) subtract(other rowDigest) {
	d.sum -= other.sum
	if d.terms != nil {
		d.terms.subtract(other.terms)
	}
}

// digester computes the rowDigest of documents and rows. It is not safe for concurrent use.
type digester struct {
	*tableLayout
	flattener                             flatten.Flattener[*comparedField]
	encodedValue, wrappedJSON, parsedJSON []byte
}

// addDocument adds the values of a source document to digest.
func (d *digester) addDocument(digest *rowDigest, key change.Key, doc []byte) error {
	insert := change.Change{Op: change.Insert, Key: key, Doc: doc}
	return d.flattener.Flatten(d.shape, &insert, func(cells []flatten.Cell[*comparedField]) (err error) {
		for i := 0; i < len(cells) && err == nil; i++ {
			field := cells[i].Field
			if field.State == nil {
				field.State = d.getField(d.byName, field.Name)
			}
			err = d.addValue(digest, field.State, &cells[i].Value)
		}
		return err
	})
}

// subtractKey subtracts the terms of the _id that key determines. They cancel those of the columns of _id in a row of
// the current-state table, if those are correct. Neither a document nor a row of the history has terms for _id.
func (d *digester) subtractKey(digest *rowDigest, key change.Key) error {
	expected := newRowDigest(digest.terms != nil)
	if (key.Type == "objectId" || key.Type == "string") && !d.keyField.mayBeCoerced { // This path does not allocate.
		expected.addTerm(d.keyField, d.keyField.position.hashBytes(termString, key.Text))
	} else if value, err := d.shape.NewKeyValue(key); err == nil { // A row with an invalid key is reported as extra.
		if err := d.addValue(&expected, d.keyField, &value); err != nil {
			return err
		}
	}
	digest.subtract(expected)
	return nil
}

// addDynamicValues adds the values of a row's _kyma_dynamic to digest.
func (d *digester) addDynamicValues(digest *rowDigest, dynamicJSON []byte) (err error) {
	if d.parsedJSON, err = extjson.Parse(d.parsedJSON[:0], dynamicJSON); err != nil {
		return err
	}
	return flatten.ForEachValue(d.parsedJSON, func(key string, raw rawbson.Value) error {
		field := d.getField(d.byDynamicKey, key)
		if !d.isCompared(field) {
			return nil
		}
		value := d.shape.NewValue(raw)
		return d.addValue(digest, field, &value)
	})
}

// addJSONValue adds a value of a field's JSON column to digest.
func (d *digester) addJSONValue(digest *rowDigest, field *comparedField, valueJSON []byte) error {
	// addValue would encode these values to the same text. An object that starts with $ may be a scalar's wrapper.
	isObject := bytes.HasPrefix(valueJSON, []byte(`{"`)) && !bytes.HasPrefix(valueJSON, []byte(`{"$`))
	if isObject || (bytes.HasPrefix(valueJSON, []byte("[")) && d.shape.Arrays == flatten.ArraysJSON) {
		digest.addTerm(field, field.position.hashBytes(termJSON, valueJSON))
		return nil
	}
	raw, err := d.parseValue(valueJSON)
	if err != nil {
		return err
	}
	value := d.shape.NewValue(raw)
	return d.addValue(digest, field, &value)
}

// parseValue returns a value that is valid until the next call.
func (d *digester) parseValue(valueJSON []byte) (_ rawbson.Value, err error) {
	d.wrappedJSON = append(append(append(d.wrappedJSON[:0], `{"v":`...), valueJSON...), '}')
	if d.parsedJSON, err = extjson.Parse(d.parsedJSON[:0], d.wrappedJSON); err != nil {
		convertedJSON := microsecondDatePattern.ReplaceAllFunc(d.wrappedJSON, convertMicrosecondDate)
		if d.parsedJSON, err = extjson.Parse(d.parsedJSON[:0], convertedJSON); err != nil {
			return rawbson.Value{}, err
		}
	}
	return rawbson.Lookup(d.parsedJSON, "v"), nil
}

// microsecondDatePattern matches a $date with microseconds, which is not valid Extended JSON. An existing data file of
// a current-state table can have one in place of the result of convertMicrosecondDate.
var microsecondDatePattern = regexp.MustCompile(`\{"\$date":"([^"]+\.\d{4,6}Z)"\}`)

// convertMicrosecondDate returns the JSON of a BSON Timestamp that has the column value of dateJSON. If there is none,
// the value was parsed from a string, and the result is that string.
func convertMicrosecondDate(dateJSON []byte) []byte {
	text := microsecondDatePattern.FindSubmatch(dateJSON)[1]
	timestamp, err := time.Parse(time.RFC3339, string(text))
	if err != nil || timestamp.Unix() > math.MaxUint32 {
		return extjson.AppendString(nil, text)
	}
	return fmt.Appendf(nil, `{"$timestamp":{"t":%d,"i":%d}}`, timestamp.Unix(), timestamp.Nanosecond()/1000)
}

// addValue adds the complete value of a field to digest. It may modify value.
func (d *digester) addValue(digest *rowDigest, field *comparedField, value *flatten.Value) error {
	originalValue := *value
	switch {
	case value.Kind == flatten.List && d.shape.ClassifyList(value.Raw.Data, 0).Kind != flatten.MixedList:
		return d.addNestedValue(digest, field, field.position, value.Raw)
	case field.isLiteral && !d.coerceValue(&originalValue):
		return nil
	case field.mayBeCoerced && d.coerceValue(value):
		literalField := d.getField(d.byName, flatten.GetLiteralName(field.name))
		if err := d.addScalar(digest, literalField, literalField.position, &originalValue); err != nil {
			return err
		}
	}
	return d.addScalar(digest, field, field.position, value)
}

// coerceValue converts value to one form that it shares with all results of flatten.Value.Coerce, because a table does
// not record which pin was in effect for a row. If isLossy is true, the value was a string that its literal field has.
func (d *digester) coerceValue(value *flatten.Value) (isLossy bool) {
	switch {
	case value.Kind == flatten.String:
		d.encodedValue = value.AppendText(d.encodedValue[:0])
		// The text may be that of a Decimal128, which is coerced without a literal.
		if d.shape.DecimalMode == flatten.DecimalString && coerceDecimalText(value, string(d.encodedValue)) {
			return false
		}
		if value.Raw.Type != rawbson.String {
			value.Raw = rawbson.Value{Type: rawbson.String, Data: rawbson.AppendString(nil, d.encodedValue)}
		}
	case value.Kind == flatten.Real && (value.Float() >= 1<<63 || value.Float() < -(1<<63)):
		// The double may stand for a Decimal128, which is coerced although a double of this size is not.
		coerceDecimalText(value, strconv.FormatFloat(value.Float(), 'E', -1, 64))
		return false
	case value.Kind == flatten.Int || value.Kind == flatten.Long:
		return false
	}
	if isLossy, ok := value.Coerce(flatten.Decimal); ok {
		return isLossy
	}
	parsed := value.ParseString()
	*value = parsed.Value
	return parsed.IsLossy
}

// coerceDecimalText sets value to the Decimal128 whose text is literal, if a decimal column represents it.
func coerceDecimalText(value *flatten.Value, literal string) (ok bool) {
	decimal, err := bson.ParseDecimal128(literal)
	if err != nil || decimal.String() != literal {
		return false
	}
	decimalValue := flatten.Defaults.NewValue(
		rawbson.Value{Type: rawbson.Decimal128, Data: rawbson.AppendDecimal(nil, decimal)})
	if _, ok = decimalValue.Coerce(flatten.Decimal); ok {
		*value = decimalValue
	}
	return ok
}

// addNestedValue adds a list, or a value inside one, to digest. An object counts as a struct even if it is stored as
// JSON, because that depends on the pins and the column budget at the time of the write.
func (d *digester) addNestedValue(digest *rowDigest, field *comparedField, at position, raw rawbson.Value) (err error) {
	if raw.Type != rawbson.Array && raw.Type != rawbson.Document {
		value := d.shape.NewValue(raw)
		return d.addScalar(digest, field, at, &value)
	}
	children := rawbson.NewIterator(raw.Data)
	if raw.Type == rawbson.Document {
		digest.addTerm(field, at.getSeed(termStruct))
		for err == nil && children.Next() {
			err = d.addMember(digest, field, at, field.getMember(children.Key()), children.Value())
		}
	} else {
		digest.addTerm(field, at.getSeed(termList))
		for i := 0; err == nil && children.Next(); i++ {
			digest.addTerm(field, at.enterElement(i).getSeed(termElement))
			err = d.addNestedValue(digest, field, at.enterElement(i), children.Value())
		}
	}
	if err != nil {
		return err
	}
	return children.Err()
}

// addScalar adds one term for value, which it hashes as JSON unless a scalar column can have it.
func (d *digester) addScalar(digest *rowDigest, field *comparedField, at position, value *flatten.Value) (err error) {
	var term uint64
	switch value.Kind {
	case flatten.Null:
		return nil
	case flatten.Bool:
		term = at.hashInteger(termBool, value.Number)
	case flatten.Int, flatten.Long:
		term = at.hashInteger(termInteger, value.Number)
	case flatten.Timestamp:
		term = at.hashInteger(termTimestamp, value.Number)
	case flatten.Date:
		term = at.hashDate(value.Number)
	case flatten.Real:
		term = at.hashDouble(value.Float())
	case flatten.Decimal:
		d.encodedValue = value.AppendUnscaled(d.encodedValue[:0])
		term = at.hashDecimal(d.encodedValue)
	case flatten.String:
		d.encodedValue = value.AppendText(d.encodedValue[:0])
		term = at.hashBytes(termString, d.encodedValue)
	default:
		d.encodedValue, err = value.AppendJSON(d.encodedValue[:0])
		term = at.hashBytes(termJSON, d.encodedValue)
	}
	digest.addTerm(field, term)
	return err
}
