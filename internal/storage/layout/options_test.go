package layout_test

import (
	"testing"
	"unicode/utf8"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
)

func TestParsePartitionTerms(t *testing.T) {
	for text, expected := range map[string][]layout.PartitionTerm{
		"":                                  nil,
		"region":                            {{"region", "identity"}},
		"order date":                        {{"order date", "identity"}},
		"identity(a.b)":                     {{"a.b", "identity"}},
		" Months ( t ), hour(u)":            {{"t", "month"}, {"u", "hour"}},
		"bucket(16, id), truncate(name, 4)": {{"id", "bucket[16]"}, {"name", "truncate[4]"}},
		"bucket(4, 2024), bucket(8, 2024)":  {{"2024", "bucket[4]"}, {"2024", "bucket[8]"}},
		`days("a, ""b"" (c)"), ` + "`f(x)`": {{`a, "b" (c)`, "day"}, {"f(x)", "identity"}},
	} {
		options, err := layout.ParseOptions(text, "")
		require.NoError(t, err, text)
		assert.Equal(t, expected, options.PartitionBy, text)
		assert.Equal(t, options, layout.DecodeOptions(options.Encode()), text)
	}
}

func TestParseSortTerms(t *testing.T) {
	options, err := layout.ParseOptions("", `a, b DESC, c asc nulls last, "d desc" desc NULLS FIRST, order date, desc`)
	require.NoError(t, err)
	assert.Equal(t, []layout.SortTerm{
		{Column: "a"},
		{Column: "b", IsDescending: true, HasNullsLast: true},
		{Column: "c", HasNullsLast: true},
		{Column: "d desc", IsDescending: true},
		{Column: "order date"},
		{Column: "desc"},
	}, options.SortBy)
}

func TestInvalidTermsAreRejected(t *testing.T) {
	for _, testCase := range []struct{ partitionBy, sortBy, expected string }{
		{"mnth(t)", "", "Did you mean month?"},
		{"week(t)", "", "not one of identity, year, month"},
		{"bucket(id)", "", "as in bucket(16, name)"},
		{"truncate(0, id)", "", "a positive integer"},
		{"bucket(3000000000, id)", "", "a positive integer"},
		{"month(a, b)", "", "expected one column"},
		{"month()", "", "expected one column"},
		{"month(t", "", "expected a column name"},
		{"a,", "", "expected a column name"},
		{"year(t), month(t)", "", "another unit of time"},
		{"a, identity(a)", "", "an earlier term"},
		{"", "a dsc", "Did you mean desc?"},
		{"", "a nulls", "expected COLUMN [asc|desc]"},
		{"", "month(t) desc", "without a transform"},
		{"", "a, a desc", "an earlier term"},
		{"", "a,,b", "expected a column name"},
	} {
		_, err := layout.ParseOptions(testCase.partitionBy, testCase.sortBy)
		assert.ErrorContains(t, err, testCase.expected, testCase)
	}
}

func FuzzParsedOptionsAreStorable(f *testing.F) {
	f.Add(`bucket(16, "a,b"), months(t)`, "t desc nulls first, `x y`")
	f.Add("truncate(a, 0", `"" asc`)
	f.Fuzz(func(t *testing.T, partitionBy, sortBy string) {
		options, err := layout.ParseOptions(partitionBy, sortBy)
		if err != nil || !utf8.ValidString(partitionBy) || !utf8.ValidString(sortBy) { // YAML is valid UTF-8.
			return
		}
		for _, term := range options.PartitionBy {
			_, err := iceberg.ParseTransform(term.Transform)
			require.NoError(t, err)
			require.NotEmpty(t, term.Column)
		}
		assert.Equal(t, options, layout.DecodeOptions(options.Encode()))
	})
}
