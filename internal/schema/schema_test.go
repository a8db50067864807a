package schema

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func mustParse(t *testing.T, schemaJSON string) *Schema {
	schema, err := Parse(schemaJSON)
	require.NoError(t, err)
	return schema
}

func TestCaseCollisionsGetColumnAliases(t *testing.T) {
	schema := mustParse(t, "")
	for _, testCase := range [][2]string{
		{"name", "name"}, {"Name", "Name%case2"}, {"NAME", "NAME%case3"}, {"Name", "Name%case2"},
		{"É", "É"}, {"é", "é%case2"},
		// This is the escaped form of the key "name\xcase2", which equals the alias suffix after case folding.
		{"name%CAse2", "name%CAse2%case2"}, {"a%CAse2", "a%CAse2"}, {"a", "a"}, {"A", "A%case3"},
	} {
		assert.Equal(t, testCase[1], schema.TrackField(testCase[0], 100).Column())
		schema = mustParse(t, schema.String())
	}
}

func TestColumnLimit(t *testing.T) {
	schema := mustParse(t, "")
	assert.Nil(t, schema.TrackField(strings.Repeat("x", flatten.MaxNameBytes+1), 1))
	firstField := schema.TrackField("a", 1)
	assert.Nil(t, schema.TrackField("b", 1))
	assert.Nil(t, schema.TrackField("A", 1))
	assert.Same(t, firstField, schema.TrackField("a", 1))
	assert.True(t, schema.HasOverflow)

	schema = mustParse(t, schema.String())
	assert.True(t, schema.TrackField("b", 9).DynamicKinds.Has(flatten.Outlier), "its earlier values may be of any kind")
	assert.Nil(t, schema.TrackField("A", 9), "its earlier values are under its own name")
}

func TestMapDoesNotExhaustColumnBudget(t *testing.T) {
	schema := mustParse(t, "")
	for i := range 200 {
		schema.TrackField(fmt.Sprintf("o.m.id%d.x", i), 100)
	}
	assert.Len(t, schema.Fields, 90)
	assert.Equal(t, []string{"o.m."}, schema.OverflowPrefixes)

	schema = mustParse(t, schema.String())
	for _, name := range []string{"late", "Late", "o.late"} {
		assert.Zero(t, schema.TrackField(name, 100).DynamicKinds, "%s has no earlier values", name)
	}
	assert.Nil(t, schema.TrackField("o.m.id199.x", 100))
	assert.True(t, schema.TrackField("o.m.id199.x", 1000).DynamicKinds.Has(flatten.Outlier))
}

func TestPortableNames(t *testing.T) {
	schema := mustParse(t, "")
	schema.InitSettings(flatten.Config{ColumnNames: flatten.NamesPortable}.Resolve(nil))
	for _, testCase := range [][2]string{
		{"total", "total"}, {"customer.firstName", "customer__firstname"}, {"a__b", "a__b"}, {"a.b", "a__b_2"},
		{"a%2Eb", "a_b"}, {"Total", "total_2"}, {"total_2", "total_2_2"}, {"_ID", "_id_2"}, {"größe", "gru00f6u00dfe"},
		{"2fa", "f_2fa"}, {"%5Fkyma_op", "f__kyma_op"}, {"%empty", "f_"}, {"total%text", "total_text"},
	} {
		field := schema.TrackField(testCase[0], 100)
		assert.Equal(t, testCase[1], field.Column())
		assert.Equal(t, testCase[0], field.DynamicKey())
		schema = mustParse(t, schema.String())
	}
}

func TestColumnNamesAreUniqueAndWithinLimit(t *testing.T) {
	fragments := []string{"a", "A", ".", "_", "__string", ".element", ".list", "é", "_2", strings.Repeat("ü", 120)}
	for _, nameMode := range []flatten.NameMode{flatten.NamesOriginal, flatten.NamesPortable} {
		random := rand.New(rand.NewPCG(1, 0))
		schema := mustParse(t, "")
		schema.InitSettings(flatten.Config{ColumnNames: nameMode}.Resolve(nil))
		for range 2000 {
			name := "a"
			for range random.IntN(4) {
				name += fragments[random.IntN(len(fragments))]
			}
			field := schema.TrackField(name, 10_000)
			field.AddClass(flatten.Class{Kind: flatten.Int})
			field.AddClass(flatten.Class{Kind: flatten.String})
			field.UpdateLogicalType(nil, true)
		}
		isUsed := map[string]bool{}
		columns := mustParse(t, schema.String()).ListColumns()
		for _, column := range columns {
			require.False(t, isUsed[flatten.FoldCase(column.Name)], column.Name)
			isUsed[flatten.FoldCase(column.Name)] = true
			require.LessOrEqual(t, len(column.Name), MaxColumnNameBytes)
			require.True(t, utf8.ValidString(column.Name))
			if nameMode == flatten.NamesPortable {
				require.Regexp(t, `^[a-z_][a-z0-9_]*$`, column.Name)
			}
		}
		for _, column := range columns {
			if !column.IsSibling {
				foldedName := flatten.FoldCase(column.Name)
				require.False(t, isUsed[foldedName+".element"] || isUsed[foldedName+".list.element"], column.Name)
			}
		}
	}
}

func TestStoredFormat(t *testing.T) {
	const storedJSON = `{"flatten":{"mode":"columns","flatten_depth":2,"separator":".","decimal128_mode":"decimal",` +
		`"arrays":"typed","id_maps":"json","column_names":"original","legacy_uuid":"binary"},` +
		`"key":{"name":"_id","classes":["int"],"logical":{"type":"int","decided":true}},"fields":[` +
		`{"name":"n","type":"long","demoted_by":"string","in_dynamic":["int","string"],"classes":["long","string"],` +
		`"logical":{"type":"long","decided":true},"suffixed":{"__string":"n__string"}},` +
		`{"name":"N","column":"N%case2","stored":[{"name":"N%case2","list_depth":1,"type":"struct","members":[` +
		`{"name":"a"}],"dynamic":true}],"classes":["struct[]"],"logical":{"type":"struct","list_depth":1}}],` +
		`"overflowed":true,"sampled":true}`
	schema := mustParse(t, storedJSON)
	assert.Equal(t, storedJSON, schema.String())
	assert.Equal(t, "N[].a", schema.Fields[1].Stored[0].Members[0].Path())

	for _, corruptJSON := range []string{
		`{`, `{"fields":[null]}`, `{"fields":[{"name":"n","type":"x"}]}`, `{"fields":[{"name":"n","type":"outlier"}]}`,
		`{"fields":[{"name":"n","stored":[null]}]}`, `{"fields":[{"name":"n","stored":[{"type":"list"}]}]}`,
	} {
		_, err := Parse(corruptJSON)
		assert.Error(t, err, corruptJSON)
	}
}
