package flatten_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	. "github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

type flattener = Flattener[struct{}]

const orderJSON = `{"_id":1,"user":{"id":42,"email":"a@b.com","addr":{"city":"Berlin"}},"total":99.5,"tags":["a","b"]}`

var separators = []string{".", "__", "_", "::", "._", "_._", ":"}

func newInsert(t testing.TB, documentJSON string) *change.Change {
	doc, err := extjson.Parse(nil, []byte(documentJSON))
	require.NoError(t, err, documentJSON)
	return &change.Change{Key: change.Key{Type: "number", Text: []byte("1")}, Doc: doc}
}

func newShape(mode Mode, depth int, separator string, decimalMode DecimalMode) Shape {
	return Shape{Settings: Settings{Mode: mode, Depth: depth, Separator: separator, DecimalMode: decimalMode}}
}

func newColumnsShape(depth int, separator string) Shape {
	return newShape(Columns, depth, separator, DecimalAuto)
}

func TestRows(t *testing.T) {
	packedShape := newShape(Packed, 2, ".", DecimalAuto)
	flatShape := Shape{Settings: Defaults, Flat: true}
	var rowFlattener flattener // The cases share it, to check that a change of shape resets the cache.
	for _, testCase := range []struct {
		shape         Shape
		doc, expected string
	}{
		{newColumnsShape(2, "."), orderJSON, `user.id:int user.email:string user.addr:dynamic total:real tags:dynamic`},
		{newColumnsShape(1, "."), orderJSON, `user:dynamic total:real tags:dynamic`},
		{
			newColumnsShape(0, "__"), orderJSON,
			`user__id:int user__email:string user__addr__city:string total:real tags:dynamic`,
		},
		{packedShape, orderJSON, `_id:string document:dynamic`},
		{newColumnsShape(2, "."), `{"camelCase":1,"__v":1,"user":{"_id":1},"50%":1,"größe":1,"$x":1,"a b":{}}`,
			`camelCase:int __v:int user._id:int 50%:int größe:int $x:int a b:dynamic`},
		{
			newColumnsShape(2, "__"), `{"__v":1,"user":{"_id":1},"a.b":1,"a_b":1}`,
			`__v:int user___id:int a.b:int a_b:int`,
		},
		{newColumnsShape(2, "."), `{"a.b":1,"a":{"b":1},"a%2Eb":1}`, `a%2Eb:int a.b:int a%252Eb:int`},
		{
			newColumnsShape(2, "."), `{"":1,"_kyma_op":1,"_KYMA_x":1,"$oid":1,"$key:%FF\n":1}`,
			`%empty:int %5Fkyma_op:int %5FKYMA_x:int %24oid:int %FF%0A:int`,
		},
		{
			newColumnsShape(2, "."), `{"_id":1,"a":1,"a":{"b":1},"a":null,"_id":true}`,
			`a:int a%dup2.b:int a%dup3:null _id:bool`,
		},
		{
			flatShape, `{"_kyma_op":"insert","a.b":1,"c":{"d":1},"_kyma_dynamic":{"e":"x"}}`,
			`a.b:int c:dynamic e:string`,
		},
	} {
		t.Run(testCase.doc, func(t *testing.T) {
			for range 2 {
				cells, err := rowFlattener.FlattenToCells(testCase.shape, newInsert(t, testCase.doc))
				require.NoError(t, err)
				var actual []string
				for _, cell := range cells {
					actual = append(actual, cell.Field.Name+":"+cell.Kind.String())
				}
				assert.Equal(t, testCase.expected, strings.Join(actual, " "))
			}
		})
	}
	cells, err := rowFlattener.FlattenToCells(packedShape, newInsert(t, orderJSON))
	require.NoError(t, err)
	assert.Equal(t, `string "1"`, formatValue(t, &cells[0].Value))
	assert.Equal(t, "dynamic "+orderJSON, formatValue(t, &cells[1].Value))

	cells, err = rowFlattener.FlattenToCells(packedShape, &change.Change{Op: change.Delete})
	require.NoError(t, err)
	assert.Empty(t, cells)
	for _, doc := range []string{`{"_kyma_x":1}`, `{"":1}`, `{"a%case2":1}`, `{"a":1,"_kyma_dynamic":{"a":2}}`} {
		_, err := rowFlattener.FlattenToCells(flatShape, newInsert(t, doc))
		require.ErrorContains(t, err, "add it before kyma_flatten", doc)
	}
}

func TestDistinctPathsHaveDistinctNames(t *testing.T) {
	for _, separator := range separators {
		fragments := []string{"a", "%", separator, separator[:1], separator[len(separator)-1:], "_kyma", "$key", "\xff",
			fmt.Sprintf("%X", separator[0]), "FF", "empty", "dup2", "case2"}
		random := rand.New(rand.NewPCG(1, 0))
		var rowFlattener flattener
		paths := map[string]string{}
		for range 15_000 {
			var path string
			var doc []byte
			kind := rawbson.Null
			for range 1 + random.IntN(3) {
				key := ""
				isDuplicate := random.IntN(8) == 0
				for range random.IntN(4) {
					key += fragments[random.IntN(len(fragments))]
				}
				outerDocument, start := rawbson.BeginDocument(nil)
				if isDuplicate {
					outerDocument = rawbson.AppendKey(outerDocument, rawbson.Null, key)
				}
				doc = rawbson.EndDocument(append(rawbson.AppendKey(outerDocument, kind, key), doc...), start)
				kind = rawbson.Document
				path = fmt.Sprintf("%q %t, %s", key, isDuplicate, path)
			}
			cells, err := rowFlattener.FlattenToCells(newColumnsShape(0, separator), &change.Change{Doc: doc})
			require.NoError(t, err)
			name := cells[len(cells)-1].Field.Name
			if existingPath, exists := paths[name]; (exists && existingPath != path) || !IsFieldName(name) {
				t.Fatalf("with separator %q, %s is named %q, as is %s", separator, path, name, existingPath)
			}
			paths[name] = path
		}
	}
}

// requireFlatRowRoundTrip checks that the flat JSON row of doc flattens to the same values as doc.
func requireFlatRowRoundTrip(t *testing.T, shape Shape, doc []byte) error {
	summarize := func(cells []Cell[struct{}]) map[string]string {
		values := map[string]string{}
		for _, item := range cells {
			values[item.Field.Name] = formatValue(t, &item.Value)
			if item.Kind == Timestamp || (item.Kind == Real && !math.IsNaN(item.Float())) {
				values[item.Field.Name] += fmt.Sprint(" ", item.Number)
			}
		}
		require.Len(t, values, len(cells), "two values share a name")
		return values
	}
	item := &change.Change{Doc: doc}
	cells, err := new(flattener).FlattenToCells(shape, item)
	row := OpenRow(nil, "shop.orders", item)
	for i := 0; i < len(cells) && err == nil; i++ {
		row, err = cells[i].AppendMember(row)
	}
	if err != nil {
		return err
	}
	row = append(row, '}')
	shape.Flat = true
	require.True(t, json.Valid(row), "%s", row)
	rereadCells, err := new(flattener).FlattenToCells(shape, newInsert(t, string(row)))
	require.NoError(t, err)
	require.Equal(t, summarize(cells), summarize(rereadCells))
	return nil
}

func getNumberedShape(number int) Shape {
	return newShape([]Mode{Columns, Columns, Columns, Columns, Packed}[number%5], number%4,
		separators[number%len(separators)],
		[]DecimalMode{DecimalAuto, DecimalString, DecimalDecimal}[number%3])
}

func TestFlatRowRoundTrip(t *testing.T) {
	generator := oracle.NewGenerator(1)
	for i := range 1500 {
		require.NoError(t, requireFlatRowRoundTrip(t, getNumberedShape(i), generator.Document(generator.ID(i))))
	}
}

func FuzzRow(f *testing.F) {
	generator := oracle.NewGenerator(2)
	for i := range 40 {
		value := generator.Value(1)
		doc, start := rawbson.BeginDocument(nil)
		f.Add(uint16(i), rawbson.EndDocument(append(rawbson.AppendKey(doc, rawbson.Type(value.Type), "a.b"),
			value.Data...),
			start))
	}
	f.Fuzz(func(t *testing.T, shape uint16, doc []byte) {
		if err := requireFlatRowRoundTrip(t, getNumberedShape(int(shape)), doc); !errors.Is(err, rawbson.ErrTooDeep) &&
			err != nil {
			require.ErrorIs(t, err, rawbson.ErrMalformed)
		}
	})
}

func TestMapsKeyedByIDs(t *testing.T) {
	var rowFlattener flattener
	for i := range 3 * MaxCachedFields {
		cells, err := rowFlattener.FlattenToCells(newColumnsShape(2, "."),
			newInsert(t, fmt.Sprintf(`{"m":{"id%d":1}}`, i)))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("m.id", i), cells[0].Field.Name)
		require.LessOrEqual(t, rowFlattener.CountCachedChildren("m"), MaxCachedFields)
	}

	var members []string
	for i := range 2 * MapFieldThreshold {
		members = append(members, fmt.Sprintf(`"k%d":1`, i))
	}
	cells, err := rowFlattener.FlattenToCells(newColumnsShape(2, "."),
		newInsert(t, `{"m":{`+strings.Join(members, ",")+`},"total":1}`))
	require.NoError(t, err)
	assert.Equal(t, "total", cells[0].Field.Name, "the map must not take its sibling's column")
}

func TestFlattenDoesNotAllocate(t *testing.T) {
	var rowFlattener flattener
	firstInsert := newInsert(t, orderJSON)
	secondInsert := newInsert(t, `{"total":`+formatDecimalJSON("10.50")+`,"at":{"$date":1},"user":{"id":1}}`)
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		_, _ = rowFlattener.FlattenToCells(Shape{Settings: Defaults}, firstInsert)
		_, _ = rowFlattener.FlattenToCells(Shape{Settings: Defaults}, secondInsert)
	}))
}

// Keys are predicted and cached by their first bytes, so these keys differ only around that prefix length.
func TestSimilarKeysRemainDistinct(t *testing.T) {
	var keys []string
	for length := 1; length < 20; length++ {
		for _, lastCharacter := range "kxyz" {
			keys = append(keys, strings.Repeat("k", length-1)+string(lastCharacter))
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	var rowFlattener flattener
	for range 3000 {
		if random.IntN(4) == 0 { // Most iterations keep the key order, so that most predictions are correct.
			i, j := random.IntN(len(keys)), random.IntN(len(keys))
			keys[i], keys[j] = keys[j], keys[i]
		}
		var members, expected, actual []string
		for i, key := range keys {
			if random.IntN(10) > 0 {
				members = append(members, fmt.Sprintf("%q:%d", key, i))
				expected = append(expected, fmt.Sprint(key, "=", i))
			}
		}
		cells, err := rowFlattener.FlattenToCells(newColumnsShape(2, "."),
			newInsert(t, "{"+strings.Join(members, ",")+"}"))
		require.NoError(t, err)
		for _, cell := range cells {
			actual = append(actual, fmt.Sprint(cell.Field.Name, "=", cell.Number))
		}
		require.Equal(t, expected, actual)
	}
}
