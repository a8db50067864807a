package schema

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// family identifies the classes that can share a primary column. Its Kind is Long for all numbers.
type family struct {
	kind      flatten.Kind
	listDepth uint8
}

// getFamily returns the family of class, and false if class decides no type.
func getFamily(class flatten.Class) (family, bool) {
	switch {
	case class.Kind.IsNumber():
		return family{flatten.Long, class.ListDepth}, true
	case class.Kind.IsColumn() || class.Kind == flatten.Struct:
		return family{class.Kind, class.ListDepth}, true
	default:
		return family{}, false
	}
}

// inferType returns the type of most values. Of equally frequent types, it returns the one that occurred first. If
// isSupported is false, the type is a placeholder, because no value decides it.
func (f *Field) inferType(counts ClassCounts) (_ LogicalType, isSupported bool) {
	parsedFamily, hasParsedMajority := f.findParsedMajority(counts)
	if hasParsedMajority {
		inferredType := LogicalType{Kind: parsedFamily.kind, Coerces: true}
		if inferredType.Kind == flatten.Long {
			inferredType.Kind = f.selectNumberKind(inferredType, counts, flatten.Long, flatten.Real, flatten.Decimal)
		}
		return inferredType, true
	}
	majority, isSupported := f.findMajority(counts)
	inferredType := LogicalType{Kind: majority.kind, ListDepth: majority.listDepth, IsPinned: f.Logical.IsPinned}
	if majority.kind == flatten.Long {
		inferredType.Kind = f.selectNumberKind(inferredType, counts,
			flatten.Int, flatten.Long, flatten.Real, flatten.Decimal)
	}
	return inferredType, isSupported
}

// findParsedMajority returns the family that has over half of the values, if some of them are parsed strings.
func (f *Field) findParsedMajority(counts ClassCounts) (family, bool) {
	countByFamily := map[family]int64{}
	var totalCount int64
	for _, class := range f.Classes {
		if classFamily, ok := getFamily(class); ok {
			countByFamily[classFamily] += counts[class]
			totalCount += counts[class]
		}
	}
	for _, class := range f.Classes {
		classFamily, _ := getFamily(class)
		if class.IsParsed && 2*countByFamily[classFamily] > totalCount && !f.Logical.IsPinned {
			return classFamily, true
		}
	}
	return family{}, false
}

// findMajority returns the most frequent family. Parsed strings count as strings, and empty lists count for the most
// frequent type of list.
func (f *Field) findMajority(counts ClassCounts) (majority family, isSupported bool) {
	var families []family
	countByFamily := map[family]int64{}
	var emptyListCount int64
	placeholder := family{}
	for _, class := range f.Classes {
		count := max(counts[class], 1)
		if class.IsParsed {
			class = flatten.Class{Kind: flatten.String}
		}
		if classFamily, ok := getFamily(class); ok {
			families = append(families, classFamily)
			countByFamily[classFamily] += count
		}
		placeholder.kind = flatten.String
		if class.Kind == flatten.EmptyList {
			emptyListCount += count
		}
		if class.Kind == flatten.EmptyList || class.Kind == flatten.MixedList {
			placeholder.listDepth = max(placeholder.listDepth, class.ListDepth, 1)
		}
	}
	selectMostFrequent := func(isList bool) (selected family) {
		for _, candidate := range families {
			if (candidate.listDepth > 0) == isList && countByFamily[candidate] > countByFamily[selected] {
				selected = candidate
			}
		}
		return selected
	}
	listFamily, scalarFamily := selectMostFrequent(true), selectMostFrequent(false)
	listCount := countByFamily[listFamily] + emptyListCount
	isListFirst := len(families) > 0 && families[0].listDepth > 0
	scalarCount := countByFamily[scalarFamily]
	isScalarMajority := scalarCount > listCount || (scalarCount == listCount && scalarCount > 0 && !isListFirst)
	switch {
	case isScalarMajority && !f.Logical.IsPinned:
		return scalarFamily, true
	case listFamily.listDepth > 0:
		return listFamily, true
	case f.Logical.IsPinned:
		return family{flatten.String, 1}, false
	default:
		return placeholder, false
	}
}

// selectNumberKind returns the first of candidates that represents the most values, in a column like numberType.
// Among those, it prefers the kind that the values have without conversion, so that 1.0 and 2.0 are doubles.
func (f *Field) selectNumberKind(numberType LogicalType, counts ClassCounts, candidates ...flatten.Kind) flatten.Kind {
	var selectedKind flatten.Kind
	var maxScore [2]int64
	for _, numberType.Kind = range candidates {
		var score [2]int64
		for _, class := range f.Classes {
			if numberType.Represents(class) {
				score[0] += max(counts[class], 1)
			}
			if class.Kind = class.Kind.GetColumnKind(); !numberType.IsDecided && numberType.Represents(class) {
				score[1]++
			}
		}
		if selectedKind == flatten.Null || slices.Compare(score[:], maxScore[:]) > 0 {
			selectedKind = numberType.Kind
			maxScore = score
		}
	}
	return selectedKind
}

// widenType lets a decided type accept the strings that parse as it, and widens it if it is an integer. No value leaves
// the primary column.
func (f *Field) widenType(counts ClassCounts) {
	logical := &f.Logical
	for _, class := range f.Classes {
		isNumber := class.Kind.IsNumber() && logical.Kind.IsNumber()
		if class.IsParsed && logical.ListDepth == 0 && (isNumber || class.Kind == logical.Kind) {
			logical.Coerces = true
		}
	}
	if logical.Kind != flatten.Int && logical.Kind != flatten.Long {
		return
	}
	candidates := []flatten.Kind{logical.Kind, flatten.Long, flatten.Real, flatten.Decimal}
	isWideLong := func(class flatten.Class) bool {
		return class.Kind == flatten.WideLong && class.ListDepth == logical.ListDepth
	}
	if slices.ContainsFunc(f.Classes, isWideLong) {
		candidates = slices.Delete(candidates, 2, 3)
	}
	logical.Kind = f.selectNumberKind(*logical, counts, candidates...)
}

// CanChangeFor reports whether the first value of class, which the type does not represent, may change the type.
// Otherwise it only needs a sibling column.
func (t LogicalType) CanChangeFor(class flatten.Class) bool {
	isNumber := class.Kind.IsNumber() && t.Kind.IsNumber()
	switch {
	case !t.IsDecided:
		return true
	case class.ListDepth != t.ListDepth || (t.IsPinned && t.ListDepth == 0):
		return false
	case class.IsParsed && !t.Coerces:
		return isNumber || class.Kind == t.Kind
	default:
		return isNumber && (t.Kind == flatten.Int || t.Kind == flatten.Long)
	}
}
