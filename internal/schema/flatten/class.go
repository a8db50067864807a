package flatten

import (
	"math"
	"strconv"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// MaxNesting is the maximum number of lists and structs that enclose a typed value. Anything deeper is JSON.
const MaxNesting = 8

// Class is the type of a value, in enough detail to determine the column types that represent it exactly.
type Class struct {
	// Kind is the kind of the value or, in a list, of all its innermost elements together.
	Kind Kind
	// ListDepth is the number of nested lists: 0 for a scalar, and 2 for a list of lists.
	ListDepth uint8
	// IsParsed is true for a string that parses as Kind.
	IsParsed bool
}

const parsedPrefix = "string:"

// String returns a name such as int, struct[] or string:date, which is part of the stored format.
func (c Class) String() string {
	if c.IsParsed {
		return parsedPrefix + c.Kind.String()
	}
	return c.Kind.String() + strings.Repeat("[]", int(c.ListDepth))
}

// MarshalText returns the result of String.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (c *Class) UnmarshalText(text []byte) error {
	name, isParsed := strings.CutPrefix(string(text), parsedPrefix)
	*c = Class{ListDepth: uint8(strings.Count(name, "[]")), IsParsed: isParsed}
	return c.Kind.UnmarshalText([]byte(strings.TrimRight(name, "[]")))
}

// Fits reports whether a column of kind, inside listDepth lists, represents every value of the class exactly.
func (c Class) Fits(kind Kind, listDepth uint8) bool {
	if c.Kind == EmptyList {
		return c.ListDepth <= listDepth
	}
	return c.ListDepth == listDepth && kind.RepresentableKinds().Has(c.Kind)
}

// Classify returns the refined kind of a value that is not a List.
func (v *Value) Classify() Kind {
	// The remainder is a separate function, so that this one is inlined.
	if v.Kind != Long && v.Kind != Real && len(v.Raw.Data) != emptyStringBytes {
		return v.Kind
	}
	return v.refineKind()
}

// emptyStringBytes is the size of "" in BSON.
const emptyStringBytes = 5

// refineKind requires a Long, a Real, or a value of emptyStringBytes.
func (v *Value) refineKind() Kind {
	switch {
	case v.Kind == Real:
		return classifyDouble(v.Float())
	case v.Kind == String && v.Raw.Type == rawbson.String:
		return EmptyString
	default:
		return v.RefinedKind()
	}
}

func classifyDouble(value float64) Kind {
	integer, isWhole := rawbson.ConvertToExactInt(value)
	switch {
	case !isWhole || (integer == 0 && math.Signbit(value)):
		return Real
	case integer == int64(int32(integer)):
		return WholeReal
	default:
		return LargeWholeReal
	}
}

// ClassifyList returns the class of array, which nesting lists and structs enclose. It does not examine the members of
// objects. The class is MixedList unless all elements have the same depth and one type represents them.
func (s *Settings) ClassifyList(array []byte, nesting int) Class {
	scanner := listScanner{settings: s, maxDepth: MaxNesting - nesting - 1}
	scanner.scanElements(array, 1)
	kind := combineKinds(scanner.kinds)
	if kind == MixedList || (kind != EmptyList && scanner.minValueDepth != scanner.listDepth) {
		return Class{Kind: MixedList}
	}
	return Class{Kind: kind, ListDepth: uint8(scanner.listDepth)}
}

type listScanner struct {
	settings *Settings
	maxDepth int
	kinds    Kinds
	// listDepth is the depth of the innermost list. minValueDepth is that of the outermost list that has a value.
	listDepth, minValueDepth int
}

func (s *listScanner) scanElements(array []byte, depth int) {
	s.listDepth = max(s.listDepth, depth)
	if depth > s.maxDepth {
		s.kinds = s.kinds.With(MixedList)
		return
	}
	var value Value
	var kinds Kinds
	elements := rawbson.NewIterator(array)
	for {
		if elements.IsBeforeNumber() {
			var run rawbson.NumberRun
			for elements.IsBeforeNumber() && elements.NextNumbers(&run) {
				kinds |= classifyNumbers(&run)
			}
		}
		if !elements.Next() {
			break
		}
		switch raw := elements.Value(); {
		case raw.Type == rawbson.Array:
			s.scanElements(raw.Data, depth+1)
		case raw.Type == rawbson.Document && !s.settings.IsIDMap(raw.Data):
			kinds = kinds.With(Struct)
		default:
			value.SetRaw(raw, s.settings)
			kinds = kinds.With(value.Classify())
		}
	}
	if elements.Err() != nil { // Writing the array as JSON reports the error.
		kinds = kinds.With(MixedList)
	}
	if kinds = kinds.Without(Null); kinds != 0 && (s.minValueDepth == 0 || depth < s.minValueDepth) {
		s.minValueDepth = depth
	}
	s.kinds |= kinds
}

func classifyNumbers(run *rawbson.NumberRun) (kinds Kinds) {
	if run.Type == rawbson.Int32 {
		return kinds.With(Int)
	}
	value := Value{Kind: GetNumberKind(run.Type)}
	for _, value.Number = range run.Values() {
		kinds = kinds.With(value.Classify())
		if kinds.Has(Real) { // Only a double column represents it, and that represents the other doubles too.
			break
		}
	}
	return kinds
}

// GetNumberKind returns the kind of an Int32, an Int64 or a Double.
func GetNumberKind(bsonType rawbson.Type) Kind {
	switch bsonType {
	case rawbson.Int32:
		return Int
	case rawbson.Int64:
		return Long
	default:
		return Real
	}
}

// elementKinds lists the kinds that a list can have. Each comes after the kinds that it can be combined with.
var elementKinds = [...]Kind{
	Int, WholeReal, Long, LargeWholeReal, WideLong, Real, Decimal, EmptyString, String, Bool, Timestamp, Struct,
}

// combineKinds returns one kind that fits only the column types which represent all of kinds.
func combineKinds(kinds Kinds) Kind {
	if kinds == 0 {
		return EmptyList
	}
	combinedKind := MixedList
	for _, kind := range elementKinds {
		if kinds.Has(kind) {
			combinedKind = kind
		}
	}
	if combinedKind == EmptyString {
		combinedKind = String
	}
	if kinds&^combinedKind.GetColumnKind().RepresentableKinds() != 0 {
		return MixedList
	}
	return combinedKind
}

// NewKeyValue returns the value of the _id column of a row that has key. Equal numbers have the same key, so a
// number's kind depends only on its value.
func (s *Settings) NewKeyValue(key change.Key) (Value, error) {
	id, err := key.DecodeID()
	keySettings := *s
	keySettings.DecimalMode = DecimalDecimal
	keySettings.Arrays = ArraysJSON
	return keySettings.NewValue(id), err
}

// ClassifyKey returns the refined kind of NewKeyValue(key). It does not allocate for common keys.
func (s *Settings) ClassifyKey(key change.Key) Kind {
	switch key.Type {
	case "objectId", "string", "uuid", "binary":
		return String
	case "number":
		if integer, err := strconv.ParseInt(string(key.Text), 10, 64); err == nil {
			if integer == int64(int32(integer)) {
				return Int
			}
			return (&Value{Kind: Long, Number: integer}).RefinedKind()
		}
	case "object":
		return Dynamic
	}
	value, err := s.NewKeyValue(key)
	if err != nil {
		return Outlier
	}
	return value.Classify()
}
