package flatten_test

import (
	"encoding/json/jsontext"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	. "github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// rowRecorder builds a flat JSON row, and records each value's JSON by name.
type rowRecorder struct {
	values map[string]string
	row    []byte
	groups GroupWriter
}

func newRowRecorder() *rowRecorder {
	return &rowRecorder{values: map[string]string{}, row: []byte("{")}
}

func (r *rowRecorder) record(cells []Cell[struct{}]) error {
	for i := range cells {
		if _, exists := r.values[cells[i].Field.Name]; exists {
			return fmt.Errorf("two values are named %q", cells[i].Field.Name)
		}
		member, err := cells[i].AppendMember(nil)
		if err != nil {
			return err
		}
		r.values[cells[i].Field.Name] = string(member)
		if r.row, err = cells[i].AppendOrGroup(r.row, &r.groups); err != nil {
			return err
		}
	}
	return nil
}

func (r *rowRecorder) closeRow() string { return string(r.groups.Flush(r.row)) + "}" }

// requireWalksAgree checks that the uncached walk, with and without groups, gives the cached walk's values, and
// that its flat row gives them again.
func requireWalksAgree(t *testing.T, shape Shape, doc []byte) {
	t.Helper()
	shape.Mode = Columns
	expected := newRowRecorder()
	expectedErr := new(flattener).Flatten(shape, &change.Change{Doc: doc}, expected.record)
	for _, prefixBudget := range []int{0, 20, 1 << 30} {
		actual := newRowRecorder()
		err := new(flattener).FlattenUncached(shape, doc, prefixBudget, actual.record)
		if expectedErr != nil {
			require.Error(t, err)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, expected.values, actual.values)

		flatShape := Shape{Settings: shape.Settings, Flat: true}
		row := newInsert(t, actual.closeRow())
		reread := newRowRecorder()
		require.NoError(t, new(flattener).Flatten(flatShape, row, reread.record))
		require.Equal(t, expected.values, reread.values)
		reread = newRowRecorder()
		require.NoError(t, new(flattener).FlattenUncached(flatShape, row.Doc, 0, reread.record))
		require.Equal(t, expected.values, reread.values)
	}
}

var edgeCaseDocuments = []string{
	`{"_id": 1, "_id": 2, "a": {"b": 1, "b": {"c": 2}, "": null}, "a": 3, "a": {"b": 4}}`,
	`{"_kyma": {"op": 1}, "_kyma_x": {"y": 1}, "a%keys": {"%keys": {"$key:$oid": 1}}, "a.b": {"c.d": {}}}`,
	`{"a": {"b": {"c": {"d": 1}}, "e": {"f": 2}}, "g": {"h": 3}, "` + strings.Repeat("x", 1024) + `": {"y": 1}}`,
}

func TestUncachedWalkEqualsCachedWalk(t *testing.T) {
	generator := oracle.NewGenerator(1)
	for i := range 300 {
		requireWalksAgree(t, getNumberedShape(i), oracle.EncodeValue(generator.Document(generator.ID(i))).Data)
		requireWalksAgree(t, getNumberedShape(i/3), newInsert(t, edgeCaseDocuments[i%len(edgeCaseDocuments)]).Doc)
	}
}

func FuzzUncachedWalk(f *testing.F) {
	generator := oracle.NewGenerator(1)
	for i := range 10 {
		f.Add(uint16(i), oracle.EncodeValue(generator.Document(generator.ID(i))).Data)
	}
	f.Fuzz(func(t *testing.T, shape uint16, doc []byte) {
		requireWalksAgree(t, getNumberedShape(int(shape)), doc)
	})
}

func joinMembers(format string, count int) string {
	members := make([]string, count)
	for i := range members {
		members[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(members, ",")
}

func TestFlatRowIsLinearInTheDocument(t *testing.T) {
	longKey := strings.Repeat("p", 490)
	for name, document := range map[string]string{
		"few keys":     fmt.Sprintf(`{%q: {%s}}`, longKey, joinMembers(`"%d":1`, 500)),
		"many keys":    fmt.Sprintf(`{%q: {%s}}`, longKey, joinMembers(`"%d":1`, 10_000)),
		"many objects": fmt.Sprintf(`{%q: {%[1]q: {%s}}}`, longKey, joinMembers(`"%d":{"x":1}`, 5000)),
	} {
		t.Run(name, func(t *testing.T) {
			document = strings.TrimSuffix(document, "}") + `,"user":{"id":1}}`
			recorder := newRowRecorder()
			require.NoError(t, new(flattener).Flatten(newColumnsShape(0, "."), newInsert(t, document), recorder.record))
			row := recorder.closeRow()
			assert.True(t, jsontext.Value(row).IsValid(), name)
			assert.Less(t, len(row), 2*len(document), name)
			assert.Contains(t, row, `"user.id":1`, "%s: an ordinary object is in no group", name)
			assert.Len(t, recorder.values, strings.Count(document, ":1"), name)
		})
	}
}

func TestFlatRowWithDuplicateNameIsRejected(t *testing.T) {
	row := newInsert(t, `{"a.x": 1, "_kyma_dynamic": {"a.%keys": {"x": 2}}}`)
	err := new(flattener).Flatten(Shape{Settings: Defaults, Flat: true}, row, func([]Cell[struct{}]) error {
		return nil
	})
	require.ErrorContains(t, err, `"a.x"`)
}

func readLiveHeapBytes() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestManyKeysAreNotRetained(t *testing.T) {
	const keyCount = 200_000
	members := joinMembers(`"k%d":1`, keyCount)
	for name, document := range map[string]string{
		"top level": `{"total":1.5,` + members + `}`,
		"nested":    `{"m":{` + members + `},"total":1.5}`,
		"repeated":  `{"total":1.5` + strings.Repeat(`,"k":1`, keyCount) + `}`,
	} {
		t.Run(name, func(t *testing.T) {
			event := newInsert(t, document)
			baseline := readLiveHeapBytes()
			cellCount := 0
			require.NoError(t, new(flattener).Flatten(newColumnsShape(2, "."), event,
				func(cells []Cell[struct{}]) error {
					if cellCount == 0 {
						assert.Equal(t, rawbson.Double, cells[0].Raw.Type, "%s: total comes first, to get a column",
							name)
					}
					cellCount += len(cells)
					if cellCount > keyCount {
						assert.Less(t, readLiveHeapBytes()-baseline, 64*keyCount, name)
					}
					return nil
				}))
			assert.Equal(t, keyCount+1, cellCount, name)
		})
	}
}
