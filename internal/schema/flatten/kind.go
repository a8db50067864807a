package flatten

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Kind is the type of a flattened value, or of the column that holds it.
type Kind uint8

// The kinds. Bool to Dynamic are column types.
const (
	Null Kind = iota
	Bool
	Int
	Long
	Real
	Decimal
	String
	Timestamp
	// Date is a calendar date. BSON has no such type, so only Value.Coerce produces it.
	Date
	Dynamic
	// Outlier is a scalar value that its usual column type cannot represent, such as a string that is not valid
	// UTF-8. It is stored in _kyma_dynamic, and does not demote the field.
	Outlier
	// WideLong is a Long that a double cannot represent exactly. It is a refined kind, which no Value has.
	WideLong
	// List is an array, with ArraysTyped. Settings.ClassifyList determines the type of its elements.
	List
	// Struct is an object inside a List.
	Struct
	// WholeReal and LargeWholeReal are refined kinds: a Real that equals an Int, and one that equals only a Long.
	WholeReal
	LargeWholeReal
	// EmptyString is the refined kind of "".
	EmptyString
	// EmptyList is the element kind of a List that has no value other than null.
	EmptyList
	// MixedList is a List that no list type represents. It is stored as JSON.
	MixedList
	// NumKinds is the number of kinds.
	NumKinds
)

var kindNames = [NumKinds]string{
	"null", "bool", "int", "long", "real", "decimal", "string", "timestamp", "date", "dynamic", "outlier", "wide_long",
	"list", "struct", "whole_real", "large_whole_real", "empty_string", "empty_list", "mixed_list",
}

func (k Kind) String() string { return kindNames[k] }

// MarshalText returns the kind's name, which is part of the stored format.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (k *Kind) UnmarshalText(name []byte) error {
	i := slices.Index(kindNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("unknown type %q", name)
	}
	*k = Kind(i)
	return nil
}

// IsColumn reports whether a column can have this type.
func (k Kind) IsColumn() bool { return k >= Bool && k <= Dynamic }

// IsNumber reports whether the kind belongs to the family of numbers.
func (k Kind) IsNumber() bool { return (representableKinds[Real] | representableKinds[Decimal]).Has(k) }

// GetColumnKind returns the kind of the column that a value of this kind needs if it is not converted.
func (k Kind) GetColumnKind() Kind {
	switch k {
	case WideLong:
		return Long
	case WholeReal, LargeWholeReal:
		return Real
	case EmptyString:
		return String
	case Outlier, List, EmptyList, MixedList:
		return Dynamic
	default:
		return k
	}
}

// Kinds is a set of kinds.
type Kinds uint32

// With returns the set with kind added.
func (s Kinds) With(kind Kind) Kinds { return s | 1<<kind }

// Without returns the set with kind removed.
func (s Kinds) Without(kind Kind) Kinds { return s &^ (1 << kind) }

// Has reports whether kind is in the set.
func (s Kinds) Has(kind Kind) bool { return s&(1<<kind) != 0 }

// representableKinds maps each column type, narrowest first, to the kinds that it represents exactly.
var representableKinds = [NumKinds]Kinds{
	Bool:      1 << Bool,
	Int:       1<<Int | 1<<WholeReal,
	Long:      1<<Int | 1<<Long | 1<<WideLong | 1<<WholeReal | 1<<LargeWholeReal,
	Real:      1<<Int | 1<<Long | 1<<Real | 1<<WholeReal | 1<<LargeWholeReal,
	Decimal:   1<<Int | 1<<Long | 1<<WideLong | 1<<Decimal | 1<<WholeReal | 1<<LargeWholeReal,
	String:    1<<String | 1<<EmptyString,
	Timestamp: 1 << Timestamp,
	Date:      1 << Date,
	Dynamic:   1<<Dynamic | 1<<MixedList,
	Struct:    1 << Struct,
}

// RepresentableKinds returns the kinds whose values a column of this type always represents exactly.
func (k Kind) RepresentableKinds() Kinds { return representableKinds[k] }

// FindNarrowestType returns the narrowest column type that represents every kind in the set. It returns Null for the
// empty set, and false if there is no such type.
func (s Kinds) FindNarrowestType() (Kind, bool) {
	for kind, representable := range representableKinds {
		if s&^representable == 0 {
			return Kind(kind), true
		}
	}
	return Null, false
}

// MarshalJSON writes the set as a list of names.
func (s Kinds) MarshalJSON() ([]byte, error) {
	names := []string{}
	for kind := range NumKinds {
		if s.Has(kind) {
			names = append(names, kind.String())
		}
	}
	return json.Marshal(names)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (s *Kinds) UnmarshalJSON(data []byte) error {
	var kinds []Kind
	err := json.Unmarshal(data, &kinds)
	for _, kind := range kinds {
		*s = s.With(kind)
	}
	return err
}
