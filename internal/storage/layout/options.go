// Package layout defines how the rows of a current-state table are partitioned and sorted.
//
// options.go parses the options of a table, layout.go binds them to its columns, and key.go computes the partition and
// the sort key of a row.
package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
)

// Options is an entry of table_options. The zero value is unpartitioned and unsorted. The JSON tags are stored names.
type Options struct {
	PartitionBy []PartitionTerm `json:"partition_by,omitempty"`
	SortBy      []SortTerm      `json:"sort_by,omitempty"`
}

// PartitionTerm is an element of partition_by. Transform is in Iceberg's notation, such as bucket[16].
type PartitionTerm struct {
	Column    string `json:"column"`
	Transform string `json:"transform"`
}

// SortTerm is an element of sort_by.
type SortTerm struct {
	Column       string `json:"column"`
	IsDescending bool   `json:"descending,omitempty"`
	HasNullsLast bool   `json:"nulls_last,omitempty"`
}

// Encode returns the stored form of o, which is "" for the zero value. Equal options have equal forms.
func (o Options) Encode() string {
	if len(o.PartitionBy)+len(o.SortBy) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(o) // Every member is serializable.
	return string(encoded)
}

// DecodeOptions is the inverse of Options.Encode. It returns the zero value if encoded is invalid.
func DecodeOptions(encoded string) (options Options) {
	if encoded == "" || json.Unmarshal([]byte(encoded), &options) != nil {
		return Options{}
	}
	return options
}

// ParseOptions parses the comma-separated terms of partition_by and of sort_by.
func ParseOptions(partitionBy, sortBy string) (options Options, _ error) {
	for _, text := range splitTerms(partitionBy) {
		term, err := parsePartitionTerm(text)
		if err == nil && slices.ContainsFunc(options.PartitionBy, term.isRedundantWith) {
			err = errors.New("an earlier term has the same column, with the same transform or another unit of time")
		}
		if err != nil {
			return Options{}, fmt.Errorf("partition_by has the invalid term %q: %w", text, err)
		}
		options.PartitionBy = append(options.PartitionBy, term)
	}
	for _, text := range splitTerms(sortBy) {
		term, err := parseSortTerm(text)
		hasSameColumn := func(other SortTerm) bool { return other.Column == term.Column }
		if err == nil && slices.ContainsFunc(options.SortBy, hasSameColumn) {
			err = errors.New("an earlier term has the same column")
		}
		if err != nil {
			return Options{}, fmt.Errorf("sort_by has the invalid term %q: %w", text, err)
		}
		options.SortBy = append(options.SortBy, term)
	}
	return options, nil
}

// splitTerms splits text at each comma that is outside quotes and parentheses.
func splitTerms(text string) (terms []string) {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	var openQuote rune
	var start, depth int
	for i, char := range text {
		switch {
		case openQuote != 0:
			if char == openQuote {
				openQuote = 0
			}
		case char == '"' || char == '`':
			openQuote = char
		case char == '(':
			depth++
		case char == ')':
			depth--
		case char == ',' && depth == 0:
			terms = append(terms, strings.TrimSpace(text[start:i]))
			start = i + 1
		}
	}
	return append(terms, strings.TrimSpace(text[start:]))
}

var (
	callPattern     = regexp.MustCompile(`(?s)^(\w+)\s*\((.*)\)$`)
	sortTermPattern = regexp.MustCompile(`(?is)^(.*?)(?:\s+(asc|desc))?(?:\s+nulls[\s_-]+(first|last))?$`)

	transformNames = []string{"identity", "year", "month", "day", "hour", "bucket", "truncate"}
	sortKeywords   = []string{"desc", "asc", "descending", "ascending", "nulls", "first", "last"}
)

func parsePartitionTerm(text string) (term PartitionTerm, err error) {
	match := callPattern.FindStringSubmatch(text)
	if match == nil {
		term.Transform = "identity"
		term.Column, err = parseColumnName(text)
		return term, err
	}
	term.Transform = strings.TrimSuffix(strings.ToLower(match[1]), "s")
	arguments := splitTerms(match[2])
	switch {
	case !slices.Contains(transformNames, term.Transform):
		return term, fmt.Errorf("the transform is not one of %s.%s",
			strings.Join(transformNames, ", "), suggest.FormatHint(match[1], transformNames))
	case term.Transform == "bucket" || term.Transform == "truncate":
		width, column := splitWidthArgument(arguments)
		if width <= 0 {
			return term, fmt.Errorf("expected a positive integer and a column, as in %s(16, name)", term.Transform)
		}
		term.Transform = fmt.Sprintf("%s[%d]", term.Transform, width)
		arguments[0] = column
	case len(arguments) != 1:
		return term, fmt.Errorf("expected one column, as in %s(created_at)", term.Transform)
	}
	term.Column, err = parseColumnName(arguments[0])
	return term, err
}

// splitWidthArgument returns the integer and the other one of two arguments in any order. width is 0 if there is none.
func splitWidthArgument(arguments []string) (width int64, column string) {
	for i := 0; i < len(arguments) && len(arguments) == 2; i++ {
		if width, err := strconv.ParseInt(arguments[i], 10, 32); err == nil {
			return width, arguments[1-i]
		}
	}
	return 0, ""
}

func parseSortTerm(text string) (term SortTerm, err error) {
	match := sortTermPattern.FindStringSubmatch(text)
	if callPattern.MatchString(match[1]) {
		return term, errors.New("expected a column without a transform")
	}
	words := strings.Fields(match[1])
	if len(words) > 1 && !strings.ContainsAny(match[1][len(match[1])-1:], "\"`") &&
		(strings.ContainsAny(match[1], "\"`") || len(suggest.FindSimilar(words[len(words)-1], sortKeywords)) > 0) {
		return term, fmt.Errorf("expected COLUMN [asc|desc] [nulls first|nulls last], with COLUMN in double quotes "+
			"if it has a space.%s", suggest.FormatHint(words[len(words)-1], sortKeywords[:2]))
	}
	term.IsDescending = strings.EqualFold(match[2], "desc")
	term.HasNullsLast = strings.EqualFold(match[3], "last") || (match[3] == "" && term.IsDescending)
	term.Column, err = parseColumnName(match[1])
	return term, err
}

// parseColumnName removes the double quotes or the backticks of text, inside which that character is doubled.
func parseColumnName(text string) (string, error) {
	for _, quote := range []string{`"`, "`"} {
		if len(text) > 2 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return strings.ReplaceAll(text[1:len(text)-1], quote+quote, quote), nil
		}
	}
	if text == "" || strings.ContainsAny(text, "\"`()") {
		return "", errors.New("expected a column name, in double quotes if it has a comma, a parenthesis or a quote")
	}
	return text, nil
}

func (t PartitionTerm) isRedundantWith(other PartitionTerm) bool {
	isTimeUnit := func(term PartitionTerm) bool {
		transform, _ := iceberg.ParseTransform(term.Transform)
		_, ok := transform.(iceberg.TimeTransform)
		return ok
	}
	return t.Column == other.Column && (t.Transform == other.Transform || (isTimeUnit(t) && isTimeUnit(other)))
}
