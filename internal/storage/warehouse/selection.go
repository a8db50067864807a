package warehouse

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// SelectTables resolves each of references, with or without HistorySuffix, to an element of availableNames. If
// references is empty, it returns availableNames in sorted order.
func SelectTables(availableNames []TableName, references []string) (selectedNames []TableName, err error) {
	if len(references) == 0 {
		return slices.SortedFunc(slices.Values(availableNames), compareNames), nil
	}
	for _, reference := range references {
		name, err := ParseTableName(reference)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(availableNames, name) {
			name.Table = strings.TrimSuffix(name.Table, HistorySuffix)
		}
		if !slices.Contains(availableNames, name) {
			candidates := make([]string, len(availableNames))
			for i, candidate := range availableNames {
				candidates[i] = candidate.String()
			}
			hint := cmp.Or(suggest.FormatHint(reference, candidates),
				" kyma-connect query 'SHOW ALL TABLES' lists the tables.")
			return nil, fmt.Errorf("the warehouse has no table %s.%s", reference, hint)
		}
		selectedNames = append(selectedNames, name)
	}
	return selectedNames, nil
}

func compareNames(a, b TableName) int { return strings.Compare(a.String(), b.String()) }

// CaseCollisions maps a case-folded name to the names that a case-insensitive engine cannot distinguish. Lowercase
// names come first in each group.
type CaseCollisions map[string][]TableName

// FindCaseCollisions groups names by their case-folded form.
func FindCaseCollisions(names []TableName) CaseCollisions {
	collisions := CaseCollisions{}
	for _, name := range slices.Backward(slices.SortedFunc(slices.Values(names), compareNames)) {
		collisions[flatten.FoldCase(name.String())] = append(collisions.GetGroup(name), name)
	}
	return collisions
}

// GetGroup returns the names that collide with name, including name.
func (c CaseCollisions) GetGroup(name TableName) []TableName {
	return c[flatten.FoldCase(name.String())]
}

// GetUniqueTableName returns name.Table, with a numeric suffix if name has a case collision.
func (c CaseCollisions) GetUniqueTableName(name TableName) string {
	if group := c.GetGroup(name); len(group) > 1 {
		return flatten.GetCaseVariant(name.Table, slices.Index(group, name)+1)
	}
	return name.Table
}
