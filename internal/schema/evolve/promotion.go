package evolve

import (
	"fmt"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// isFrequent reports whether a window has had enough values of field for a scalar column.
func (u *Update) isFrequent(field *schema.Field, observers []*FieldObserver) bool {
	rowNumbers := slices.Clone(u.tracker.recentRows[field.Name])
	for _, observer := range observers {
		if observer.isFrequent {
			return true
		}
		for _, rowIndex := range observer.rowIndexes {
			rowNumbers = append(rowNumbers, u.tracker.rowCount+rowIndex)
		}
	}
	slices.Sort(rowNumbers)
	for end := range rowNumbers {
		if u.policy.endsWithFrequentRows(rowNumbers[:end+1]) {
			return true
		}
	}
	u.recentRows[field.Name] = slices.Clone(rowNumbers[max(0, len(rowNumbers)-u.policy.Threshold):])
	return false
}

// endsWithFrequentRows reports whether the last Threshold of the ascending rowNumbers are within one window.
func (p *Policy) endsWithFrequentRows(rowNumbers []int) bool {
	count := len(rowNumbers)
	return count >= p.Threshold && rowNumbers[count-1]-rowNumbers[count-p.Threshold] < p.Window
}

// promoteField gives field a scalar column of its logical type, if that is a scalar type which some value has.
func promoteField(field *schema.Field) {
	logical := field.Logical
	if logical.ListDepth == 0 && (logical.IsPinned || slices.ContainsFunc(field.Classes, logical.Represents)) {
		field.Type = logical.Kind
		field.Coerces = logical.Coerces
	}
}

// updateScalarColumn widens or demotes the scalar column of field, if it has one.
func (u *Update) updateScalarColumn(field *schema.Field, observedClasses []*ObservedClass) {
	if field.Type == flatten.Null || field.DemotedBy != flatten.Null {
		return
	}
	logical := field.Logical
	if field.Type == flatten.Int && logical.Kind == flatten.Long && logical.ListDepth == 0 {
		field.Type = flatten.Long
	}
	field.Coerces = field.Coerces || (logical.Coerces && logical.Kind == field.Type)
	if !u.policy.Demotes || logical.Coerces {
		return
	}
	columnType := schema.LogicalType{Kind: field.Type}
	for _, observed := range observedClasses {
		// The column of a JSON row's parsed strings is not demoted by a string that does not parse.
		isUnparsed := u.schema.HasParsedRows && observed.Class == flatten.Class{Kind: flatten.String}
		if class := observed.Class; class.Kind != flatten.Outlier && !isUnparsed && !columnType.Represents(class) {
			cause := class.Kind.GetColumnKind()
			if class.ListDepth > 0 {
				cause = flatten.Dynamic
			}
			field.Demote(cause, observed.firstRowIndex)
			u.Warnings = append(u.Warnings, fmt.Sprintf("the field %q is %s, but got a value of type %s. "+
				"It is demoted: later values go to _kyma_dynamic, and queries read both",
				field.Name, field.Type, cause))
			return
		}
	}
}
