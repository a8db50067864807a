package schema_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func TestMixedFieldCountsAndSuggestedPin(t *testing.T) {
	for _, testCase := range []struct {
		name, logicalJSON, countsJSON string
		expectedCounts                []int64
		expectedPin                   flatten.Kind
	}{
		{"minority", `"type": "int"`, `"int": 2, "whole_real": 1, "string": 3`, []int64{3, 3}, flatten.Null},
		{"majority", `"type": "int"`, `"int": 2, "string": 2, "string:date": 1`, []int64{2, 3}, flatten.String},
		{"empty strings", `"type": "real"`, `"real": 1, "empty_string": 9`, []int64{1, 9}, flatten.Null},
		{"integers", `"type": "string"`, `"string": 1, "int": 2`, []int64{1, 2}, flatten.Long},
		{"numbers", `"type": "string"`, `"string": 3, "int": 2, "real": 2`, []int64{3, 2, 2}, flatten.Real},
		{"lists", `"type": "string"`, `"string": 1, "string[]": 3, "mixed_list": 1`, []int64{1, 4}, flatten.List},
		{"objects", `"type": "bool"`, `"bool": 1, "dynamic": 2`, []int64{1, 2}, flatten.Dynamic},
		{
			"lists of another type", `"type": "int", "list_depth": 1`, `"int[]": 1, "empty_list[]": 1, "string[]": 3`,
			[]int64{2, 3}, flatten.Dynamic,
		},
		{"pinned", `"type": "int", "pinned": true, "coerces": true`, `"string": 5`, []int64{0, 5}, flatten.Null},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			tableSchema, err := schema.Parse(`{"fields": [{"name": "unmixed"},
				{"name": "n", "logical": {"decided": true, ` + testCase.logicalJSON + `}}]}`)
			require.NoError(t, err)
			assert.False(t, tableSchema.HasSiblings())
			counts := schema.ParseCounts(`{"n": {` + testCase.countsJSON + `}}`)
			for class := range counts["n"] {
				tableSchema.FindField("n").AddClass(class)
			}
			mixedFields := tableSchema.ListMixedFields(counts)
			require.Len(t, mixedFields, 1)
			var actualCounts []int64
			for _, column := range mixedFields[0].Columns {
				actualCounts = append(actualCounts, column.ValueCount)
			}
			assert.Equal(t, testCase.expectedCounts, actualCounts)
			assert.Equal(t, testCase.expectedPin, mixedFields[0].SuggestedPin)
		})
	}
}
