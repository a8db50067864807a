package oracle

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// An oracle that accepted a wrong row would make the end-to-end tests pass vacuously.
func TestCompareViewRejectsAlteredRows(t *testing.T) {
	var document bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON(
		[]byte(`{"_id": 1, "n": "x", "items": [{"a": 1}, {"a": "y"}, null], "grid": [[1, 2], []]}`), false, &document))
	const rowJSON = `{"_kyma_pk":"1","_kyma_pk_type":"number","_id":1,"n":null,"n__string":"x",` +
		`"items":[{"a":1,"a__string":null},{"a":null,"a__string":"y"},null],"grid":[[1,2],[]]}`
	compareRow := func(rowJSON string) error {
		rows, err := ParseQueryRows(rowJSON)
		require.NoError(t, err)
		return DefaultLayout.CompareView([]bson.Raw{document}, rows)
	}
	require.NoError(t, compareRow(rowJSON))
	for name, replacement := range map[string][2]string{
		"missing _id":                   {`"_id":1`, `"_id":null`},
		"changed _id":                   {`"_id":1`, `"_id":2`},
		"value in two columns":          {`"n":null`, `"n":"x"`},
		"value in no column":            {`"n__string":"x"`, `"n__string":null`},
		"member in two columns":         {`"a":null`, `"a":"y"`},
		"member in another element":     {`null},{"a":null,"a__string":"y"}`, `"y"},{"a":null,"a__string":null}`},
		"null element as a struct":      {`},null]`, `},{"a":null}]`},
		"reordered list":                {`[1,2]`, `[2,1]`},
		"empty list as null":            {`,[]]`, `,null]`},
		"element in another inner list": {`[1,2],[]`, `[1],[2]`},
	} {
		assert.Error(t, compareRow(strings.Replace(rowJSON, replacement[0], replacement[1], 1)), name)
	}
}
