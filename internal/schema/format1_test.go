package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func parseFormat1(t *testing.T, fieldsJSON string) *schema.Schema {
	tableSchema, err := schema.Parse(`{"flatten": {"mode": "columns", "flatten_depth": 2, "separator": ".",
		"decimal128_mode": "decimal"}, "fields": [` + fieldsJSON + `]}`)
	require.NoError(t, err)
	require.True(t, tableSchema.IsFormat1())
	return tableSchema
}

func describeColumns(tableSchema *schema.Schema) string {
	var descriptions []string
	for _, column := range tableSchema.ListColumns() {
		descriptions = append(descriptions, fmt.Sprint(column.Name, " ", column.Kind))
	}
	return strings.Join(descriptions, ", ")
}

func TestFormat1FieldTypes(t *testing.T) {
	const decimal = `{"$numberDecimal": "1.5"}`
	for _, testCase := range []struct {
		name, fieldJSON string
		dynamicValues   []string
		needsCounts     bool
		expected        string
	}{
		{"promoted", `"type": "int"`, nil, false, "n int"},
		{"only nulls", `"in_dynamic": []`, nil, false, "n string"},
		{"sparse numbers", `"in_dynamic": ["int", "real"]`, []string{"1", "2", "2.5"}, false, "n real"},
		{
			"demoted", `"type": "int", "demoted_by": "string", "in_dynamic": ["int", "string"]`,
			[]string{`"a"`, `"b"`, "1"}, false, "n int, n__string string",
		},
		{"demoted by a double", `"type": "int", "demoted_by": "real", "in_dynamic": ["real"]`, nil, false, "n real"},
		{"wide long", `"type": "long", "wide": true, "in_dynamic": ["real"]`, nil, false, "n long, n__double real"},
		{
			"widened by the majority", `"type": "int", "in_dynamic": ["real", "decimal"]`,
			[]string{"0.5", decimal, decimal}, true, "n decimal, n__double real",
		},
		{
			"mixed", `"in_dynamic": ["long", "string", "dynamic"]`,
			[]string{`"a"`, "1", "2", "[1]"}, true, "n long, n__string string, n__json dynamic",
		},
		{
			"empty strings decide nothing", `"in_dynamic": ["real", "string"]`,
			[]string{`""`, `""`, `""`, "0.5"}, true, "n real, n__string string",
		},
		{
			"earlier values of unknown kinds", `"type": "string", "in_dynamic": ["outlier"]`,
			[]string{"true"}, true, "n string, n__bool bool",
		},
		{
			"strings that precede a pin",
			`"type": "real", "coerces": true, "in_dynamic": ["string"], "spells": ["real"]`,
			[]string{`"1.10"`, `"2.5"`}, true, "n real, n%text string",
		},
		{
			"unparsable row", `"in_dynamic": ["int", "string"]`,
			[]string{"1", "2", `{"$date": "x"}`}, true, "n int, n__string string",
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			fieldJSON := `{"name": "n", ` + testCase.fieldJSON + "}"
			tableSchema := parseFormat1(t, fieldJSON)
			assert.Equal(t, testCase.needsCounts, tableSchema.NeedsDynamicCounts())
			counter := tableSchema.NewDynamicCounter()
			for _, value := range testCase.dynamicValues {
				counter.CountRow([]byte(`{"unlisted": 1, "n": ` + value + "}"))
			}
			keyCounts := schema.ClassCounts{{Kind: flatten.String}: 1}
			tableSchema.InferFormat1Types(keyCounts, counter.Counts)
			assert.Equal(t, "_id string, "+testCase.expected, describeColumns(tableSchema))

			migratedSchema, err := schema.Parse(tableSchema.String())
			require.NoError(t, err)
			assert.False(t, migratedSchema.IsFormat1())
			assert.Equal(t, describeColumns(tableSchema), describeColumns(migratedSchema))
			if !testCase.needsCounts {
				uncountedSchema := parseFormat1(t, fieldJSON)
				uncountedSchema.InferFormat1Types(keyCounts, nil)
				assert.Equal(t, tableSchema.String(), uncountedSchema.String())
			}
		})
	}
}

func TestFormat1ColumnsKeepTheirNames(t *testing.T) {
	tableSchema := parseFormat1(t, `{"name": "n", "type": "int", "in_dynamic": ["string"]},
		{"name": "n__string", "type": "bool"}, {"name": "_ID", "type": "bool"}`)
	tableSchema.InferFormat1Types(schema.ClassCounts{{Kind: flatten.Int}: 2, {Kind: flatten.WideLong}: 1}, nil)
	assert.Equal(t, "_id%case2 long, n int, n__string%case2 string, n__string bool, _ID bool",
		describeColumns(tableSchema))
}
