package layout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// Layout is the part of a table's Options that applies to its present columns. The zero value is unpartitioned and
// unsorted.
type Layout struct {
	PartitionFields []PartitionField
	SortFields      []SortField
	// IgnoredTerms has an element for each term that does not apply.
	IgnoredTerms []IgnoredTerm
}

// PartitionField is a PartitionTerm with its column.
type PartitionField struct {
	Source    extent.Column
	Transform iceberg.Transform
}

// SortField is a SortTerm with its column.
type SortField struct {
	SortTerm
	Source extent.Column
}

// IgnoredTerm explains why a term does not apply.
type IgnoredTerm struct {
	// Reason is a sentence without its period, and Hint is the result of suggest.FormatHint.
	Reason, Hint string
	// IsInvalid is false if the term is expected to apply once its column has a value.
	IsInvalid bool
}

// Resolve binds options to a table that has extent.SystemColumns and columns. isEmpty is true for the name of a column
// that has had no value, and whose type is therefore undecided.
func Resolve(options Options, columns []extent.Column, isEmpty map[string]bool) (result Layout) {
	if len(options.PartitionBy)+len(options.SortBy) == 0 {
		return result
	}
	columns = slices.Concat(columns, extent.SystemColumns[:])
	for _, term := range options.PartitionBy {
		column, ok := result.findColumn("partition_by", term.Column, columns, isEmpty)
		if !ok {
			continue
		}
		transform, err := iceberg.ParseTransform(term.Transform)
		if err == nil && transform.CanTransform(extent.GetIcebergType(column.Kind)) {
			result.PartitionFields = append(result.PartitionFields, PartitionField{column, transform})
			continue
		}
		result.IgnoredTerms = append(result.IgnoredTerms, IgnoredTerm{
			Reason: fmt.Sprintf("partition_by applies %s to the column %q of type %s, and it accepts only %s",
				term.Transform, column.Name, column.Kind, formatAcceptedKinds(transform)),
			IsInvalid: true,
		})
	}
	for _, term := range options.SortBy {
		if column, ok := result.findColumn("sort_by", term.Column, columns, isEmpty); ok {
			result.SortFields = append(result.SortFields, SortField{term, column})
		}
	}
	return result
}

// findColumn returns the scalar column that has name, or adds to l.IgnoredTerms.
func (l *Layout) findColumn(
	optionName, name string, columns []extent.Column, isEmpty map[string]bool,
) (_ extent.Column, ok bool) {
	names := make([]string, len(columns))
	for i := range columns {
		names[i] = columns[i].Name
	}
	ignored := IgnoredTerm{Reason: fmt.Sprintf("%s names the column %q, which ", optionName, name)}
	switch i := slices.Index(names, name); {
	case i < 0:
		ignored.Reason += "does not exist"
		ignored.Hint = suggest.FormatHint(name, names)
		ignored.IsInvalid = ignored.Hint != ""
	case isEmpty[name]:
		ignored.Reason += "has had no value"
	case len(columns[i].ElementIDs) > 0 || columns[i].Kind == flatten.Struct:
		ignored.Reason += "is a list"
		ignored.IsInvalid = true
	default:
		return columns[i], true
	}
	l.IgnoredTerms = append(l.IgnoredTerms, ignored)
	return extent.Column{}, false
}

func formatAcceptedKinds(transform iceberg.Transform) string {
	var names []string
	for kind := flatten.Bool; kind < flatten.Dynamic && transform != nil; kind++ {
		if transform.CanTransform(extent.GetIcebergType(kind)) {
			names = append(names, kind.String())
		}
	}
	return strings.Join(names, ", ")
}

// IsEmpty reports whether l neither partitions nor sorts.
func (l *Layout) IsEmpty() bool { return len(l.PartitionFields)+len(l.SortFields) == 0 }

// Equals reports whether the files that were written under l are valid under other. A partition column must keep its
// type, because its values are in the manifests.
func (l *Layout) Equals(other *Layout) bool {
	hasSamePartitions := slices.EqualFunc(l.PartitionFields, other.PartitionFields, func(a, b PartitionField) bool {
		return a.Source.Name == b.Source.Name && a.Source.Kind == b.Source.Kind && a.Transform.Equals(b.Transform)
	})
	return hasSamePartitions &&
		slices.EqualFunc(l.SortFields, other.SortFields, func(a, b SortField) bool { return a.SortTerm == b.SortTerm })
}
