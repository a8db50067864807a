package erase

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

const hexID = "65a1b2c3d4e5f60718293a4b"

func formatKeys(ids *idList) (keys []string) {
	for _, key := range ids.keys {
		keys = append(keys, key.Type+":"+string(key.Text))
	}
	return keys
}

func TestIDArgument(t *testing.T) {
	for argument, expected := range map[string]string{
		`1`:                             "number:1",
		` 1.0 `:                         "number:1",
		`NumberLong("1")`:               "number:1",
		`{"$numberDecimal": "1.00"}`:    "number:1",
		`"1"`:                           "string:1",
		`""`:                            "string:",
		`'a@example.com'`:               "string:a@example.com",
		`ObjectId("` + hexID + `")`:     "objectId:" + hexID,
		`{"$oid": "` + hexID + `"}`:     "objectId:" + hexID,
		`{_id: 7}`:                      "number:7",
		`{account: 1.0, name: 'a,b'}`:   `object:{"account":1,"name":"a,b"}`,
		`{"account": 1, "_id": 2}`:      `object:{"account":1,"_id":2}`,
		`{"_id": {"_id": 2, "x": "y"}}`: `object:{"_id":2,"x":"y"}`,
	} {
		t.Run(argument, func(t *testing.T) {
			ids := newIDList(selection.CollectionOptions{})
			require.NoError(t, ids.addArgument(argument))
			assert.Equal(t, []string{expected}, formatKeys(ids))
		})
	}
}

func TestIDArgumentWithKeyFields(t *testing.T) {
	ids := newIDList(selection.CollectionOptions{KeyFields: []string{"region"}})
	for _, argument := range []string{`{_id: 1, region: "eu"}`, `{_id: 2, region: "eu", name: "x"}`, `{_id: 3}`, `4`} {
		require.NoError(t, ids.addArgument(argument))
	}
	assert.Equal(t, []string{`object:{"region":"eu","_id":1}`, "number:2", "number:3", "number:4"}, formatKeys(ids))
}

func TestInvalidIDArgument(t *testing.T) {
	for argument, expected := range map[string]string{
		hexID:                                  `write 'ObjectId("` + hexID + `")' for an ObjectId`,
		"ObjectId(" + hexID + ")":              `write 'ObjectId("` + hexID + `")' for an ObjectId`,
		strings.Repeat("1", 24):                "the id has no type",
		"123e4567-e89b-12d3-a456-426614174000": `write 'UUID("123e4567-e89b-12d3-a456-426614174000")'`,
		"a@example.com":                        `write '"a@example.com"' for a string`,
		"007":                                  `write '"007"' for a string`,
		"2027-01-02":                           `write '"2027-01-02"' for a string`,
		"1,234":                                "one value on each line",
		"":                                     "--id is empty",
		"[]":                                   "at least one id",
		`{"$in": [1]}`:                         "found a query",
		`{_id: {$gt: 1}}`:                      "found a query",
		`/a/`:                                  "found a query",
		`{"a": 1`:                              "is not Extended JSON",
	} {
		t.Run(argument, func(t *testing.T) {
			require.ErrorContains(t, newIDList(selection.CollectionOptions{}).addArgument(argument), expected)
		})
	}
}

func TestIDFile(t *testing.T) {
	utf16Text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("1\r\n\"é\"\r\n")
	require.NoError(t, err)
	for name, content := range map[string]string{
		"lines":       "1\n\"é\"",
		"Windows":     "\uFEFF1\r\n\r\n  \"é\" \r\n\r\n",
		"UTF-16":      utf16Text,
		"array":       "[\n  1,\n  \"é\"\n]\n",
		"mongoexport": "{\"_id\":1,\"name\":\"x\"}\n{\"_id\":\"é\"}\n",
		"jsonArray":   `[{"_id":{"$numberInt":"1"}},{"_id":"é"}]`,
		"mongosh":     "// ids\n{\n  _id: Long('1')\n},\n{ _id: 'é' } // last",
		"duplicates":  "1\n1.0\n\"é\"\n",
	} {
		t.Run(name, func(t *testing.T) {
			ids := newIDList(selection.CollectionOptions{})
			require.NoError(t, ids.addFile("ids", []byte(content)))
			assert.Equal(t, []string{"number:1", "string:é"}, formatKeys(ids))
		})
	}
}

func TestInvalidIDFile(t *testing.T) {
	for content, expected := range map[string]string{
		"\n\n":                     "at least one id",
		"1\n\na@example.com\n":     `line 3: the id is not JSON: write "a@example.com"`,
		"\n" + hexID + "\n":        "line 2: the id has no type",
		"_id\nObjectId(" + hexID:   "line 1: expected an id, found a CSV header",
		"1\n2,3\n":                 "line 2",
		"[1,\n2":                   "found the end of the input",
		"\"\xe9\"":                 "is not UTF-8",
		"1\x00\r\x00\n\x002\x00":   "is not UTF-8",
		"[1,\n... 5 more items\n]": "abbreviated",
	} {
		t.Run(expected, func(t *testing.T) {
			require.ErrorContains(t, newIDList(selection.CollectionOptions{}).addFile("ids", []byte(content)), expected)
		})
	}
}

func TestLargeIDFile(t *testing.T) {
	const idCount = 100_000
	var content []byte
	for i := range idCount {
		content = fmt.Appendf(content, "{\"_id\":{\"$oid\":\"%024x\"}}\n", i)
	}
	ids := newIDList(selection.CollectionOptions{})
	require.NoError(t, ids.addFile("ids", content))
	assert.Len(t, ids.keys, idCount)
}

// The messages of erase print ids, which must be valid arguments for the same keys.
func FuzzFormattedIDsParse(f *testing.F) {
	for _, seed := range []string{"1\n\"a\"", `[{_id: ObjectId("` + hexID + `")}, 2.5]`, "\xff\xfe1\x00", `{a: 1}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		ids := newIDList(selection.CollectionOptions{})
		if ids.addFile("ids.json", content) != nil {
			return
		}
		require.NotEmpty(t, ids.keys)
		reparsedIDs := newIDList(selection.CollectionOptions{})
		for _, id := range ids.values {
			require.NoError(t, reparsedIDs.addArgument(`{"_id": `+formatID(id)+`}`))
		}
		assert.Equal(t, formatKeys(ids), formatKeys(reparsedIDs))
	})
}
