// Package suggest finds the valid names that are most similar to a misspelled one.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
)

// FindSimilar returns the names within a small edit distance of input, the most similar first.
func FindSimilar(input string, names []string) []string {
	getDistance := func(name string) int {
		return smetrics.WagnerFischer(strings.ToLower(name), strings.ToLower(input), 1, 1, 1)
	}
	maxDistance := max(2, len(input)/4)
	similarNames := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return getDistance(name) > maxDistance
	})
	slices.SortStableFunc(similarNames, func(a, b string) int { return cmp.Compare(getDistance(a), getDistance(b)) })
	return similarNames
}

// FormatHint returns " Did you mean NAME?" for the name most similar to input, or "" if none is similar.
func FormatHint(input string, names []string) string {
	if similarNames := FindSimilar(input, names); len(similarNames) > 0 {
		return " Did you mean " + similarNames[0] + "?"
	}
	return ""
}
