package mapping

import (
	"bytes"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func applyMapping(t *testing.T, mapping string, doc []byte) ([]byte, error) {
	t.Helper()
	script, err := NewScript(mapping)
	require.NoError(t, err)
	return applyScript(t, script, doc)
}

func applyScript(t *testing.T, script *Script, doc []byte) ([]byte, error) {
	t.Helper()
	executor, err := bloblang.Parse(script.source)
	require.NoError(t, err)
	document := Document{Script: script}
	fields, err := document.Decode(doc)
	require.NoError(t, err)
	result, err := executor.Query(fields)
	if err != nil {
		return nil, script.RedactError(err)
	}
	return document.Encode(nil, result.(map[string]any))
}

func parseJSON(t *testing.T, documentJSON string) []byte {
	t.Helper()
	doc, err := extjson.Parse(nil, []byte(documentJSON))
	require.NoError(t, err)
	return doc
}

const (
	hexID    = `"6955b9005eed0a11ce000000"`
	objectID = `{"$oid":` + hexID + `}`
	// ambiguousValues lists BSON values of different types whose natural Go representations would be equal.
	ambiguousValues = `1,{"$numberLong":"1"},1.0,{"$numberDecimal":"1.00"},{"$numberDouble":"NaN"},-0.0,` +
		objectID + `,` + hexID + `,{"$date":"2026-01-01T00:00:00.001Z"},{"$binary":{"base64":"","subType":"80"}},` +
		`{"$timestamp":{"t":1,"i":2}},{"$numberDecimal":"NaN"}`
)

func TestMappingPreservesTypesAndKeyOrder(t *testing.T) {
	for _, testCase := range []struct{ name, mapping, doc, expected string }{
		{
			"new key follows existing keys", "root = this\nroot.a = \"*\"\nroot.new = 1",
			`{"_id":1,"z":1,"a":"x","m":2}`, `{"_id":1,"z":1,"a":"*","m":2,"new":1}`,
		},
		{
			"moved array", "root.b = this.a",
			`{"_id":1,"a":[` + ambiguousValues + `]}`, `{"_id":1,"b":[` + ambiguousValues + `]}`,
		},
		{
			"sliced array", "root.a = this.a.slice(1)",
			`{"_id":1,"a":[0,` + ambiguousValues + `]}`, `{"_id":1,"a":[` + ambiguousValues + `]}`,
		},
		{
			"moved object", "root.b = this.a",
			`{"_id":1,"a":{"z":1,"y":{"x":2,"w":3}}}`, `{"_id":1,"b":{"z":1,"y":{"x":2,"w":3}}}`,
		},
		{
			"removed _id is restored", `root = this.without("_id")`,
			`{"_id":{"z":1,"a":` + objectID + `},"n":1}`, `{"_id":{"z":1,"a":` + objectID + `},"n":1}`,
		},
		{
			"arithmetic on each numeric type", "root.v = this.a.map_each(n -> [n > 10, n == 11, n + 1])",
			`{"_id":1,"a":[11,{"$numberLong":"11"},11.0,{"$numberDecimal":"10.5"}]}`,
			`{"_id":1,"v":[[true,true,12],[true,true,12],[true,true,12.0],[true,false,11.5]]}`,
		},
		{
			"ObjectId as a string", "root.v = [this._id == " + hexID + ", this._id.slice(0, 4)]",
			`{"_id":` + objectID + `}`, `{"_id":` + objectID + `,"v":[true,"6955"]}`,
		},
		{
			"date as a timestamp",
			`root.v = [this.at > "2025-12-31", this.at.ts_format("2006"), this.at.ts_add_iso8601("P1D")]`,
			`{"_id":1,"at":{"$date":"2026-01-01T00:00:00Z"}}`,
			`{"_id":1,"v":[true,"2026",{"$date":"2026-01-02T00:00:00Z"}]}`,
		},
		{
			"values created by the mapping", `root.v = [{"$numberDecimal": "1.50"}, 7.uint8(), "a".bytes()]`,
			`{"_id":1}`, `{"_id":1,"v":[{"$numberDecimal":"1.50"},7,{"$binary":{"base64":"YQ==","subType":"00"}}]}`,
		},
		{
			"reserved key in the source", "root = this",
			`{"_id":1,"a":{"$key:$oid":"text"}}`, `{"_id":1,"a":{"$key:$oid":"text"}}`,
		},
		{
			"duplicate keys", "root = this\nroot.card = \"*\"",
			`{"_id":1,"card":"1","k":1,"card":"2","k":2}`, `{"_id":1,"card":"*","k":1,"k":2}`,
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			doc, err := applyMapping(t, testCase.mapping, parseJSON(t, testCase.doc))
			require.NoError(t, err)
			actual, err := appendRelaxedWithLongs(nil, rawbson.Value{Type: rawbson.Document, Data: doc})
			require.NoError(t, err)
			assert.Equal(t, testCase.expected, string(actual))
		})
	}
}

func TestErrorsOmitDocumentValues(t *testing.T) {
	doc := parseJSON(t, `{"_id":1,"card":"secret","pin":4111,"twice":{},"twice":{"card":"secret"}}`)
	for _, testCase := range []struct{ name, mapping, expectedError string }{
		{"string method", "root = this\nroot.pin = this.pin.uppercase()", "at line 2, on this.pin: expected string"},
		{"number method", "root.n = this.card.floor()", "expected number value, got string"},
		{"comparison", "root.n = this.card > 1", "cannot compare types string and number"},
		{"number parsing", "root.n = this.card.number()", "the cause is not shown"},
		{"timestamp parsing", `root.n = this.card.ts_parse("2006")`, "the cause is not shown"},
		{"throw with a value", `root = throw("bad " + this.card)`, "the cause is not shown"},
		{"throw with a literal", `root = throw("no card")`, "no card"},
		{"invalid wrapper", `root.id = {"$oid": this.card}`, "BSON cannot represent"},
		{"_id from a field", "root._id = this.card", "changed _id"},
		{"_id from a literal", "root._id = 1.5", "changed _id"},
		{"duplicate key", "root = this\nroot.twice.card = deleted()", `the key "twice" twice`},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			_, err := applyMapping(t, testCase.mapping, doc)
			require.ErrorContains(t, err, testCase.expectedError)
			assert.NotRegexp(t, "secret|4111", err.Error())
		})
	}
}

func TestNewScriptRejectsMetadataAssignment(t *testing.T) {
	_, err := NewScript("root = this\nmeta table = this.kind")
	assert.ErrorContains(t, err, "assigns metadata")
}

func TestIdentityMappingPreservesBytes(t *testing.T) {
	for seed := range uint64(2000) {
		generator := oracle.NewGenerator(seed)
		doc := []byte(generator.Document(generator.ID(int(seed))))
		for _, mapping := range []string{"root = this", "root = this.assign({})"} {
			actual, err := applyMapping(t, mapping, doc)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, doc, actual, "seed %d", seed)
		}
	}
}

func TestSkippingInaccessibleFieldsPreservesResult(t *testing.T) {
	doc := parseJSON(t, `{"_id":1,"pin":"1","a-b":2,"a.b":3,"q\"":4,"user":{"mail":"m","age":5},"zip":6}`)
	for mapping, accessesOnlyByName := range map[string]bool{
		"root = this\nroot.pin = deleted()\nroot.user.mail = this.user.mail.uppercase()": true,
		"root = this\nroot.\"a-b\" = deleted()":                                          false,
		`root = this.without("pin", "user.age")`:                                         true,
		`root = if this.zip > 1 { this } else { deleted() }`:                             true,
		`root = if this.zip > 9 { deleted() }`:                                           true,
		`root = this.user`:                                                               true,
		`root.kept = pin`:                                                                true,
		"root = this\nroot = {\"n\": root.zip}":                                          true,
		"root = this\nroot.\"q\\\"\" = deleted()":                                        false,
		"root = this\nroot.\"a.b\" = deleted()":                                          false,
		`root = this.without("p" + "in")`:                                                false,
		`root = this.map_each(f -> if f.key == "_id" { f.value })`:                       false,
		`root.all = this`:                                                                false,
		`root.n = json().length().catch(0)`:                                              false,
		"root = this\nroot.n = root.length()":                                            false,
		`root = if this.length() > 6 { this } else { deleted() }`:                        false,
	} {
		t.Run(mapping, func(t *testing.T) {
			script, err := NewScript(mapping)
			require.NoError(t, err)
			require.Equal(t, accessesOnlyByName, script.accessesOnlyByName)
			actual, err := applyScript(t, script, doc)
			require.NoError(t, err)
			script.accessesOnlyByName = false
			expected, err := applyScript(t, script, doc)
			require.NoError(t, err)
			assert.Equal(t, expected, actual)
		})
	}
}

func TestAppendJSONPreservesMode(t *testing.T) {
	for name, originalJSON := range map[string]string{
		"relaxed":               `{"a":1,"b":1.0}`,
		"relaxed with long":     `{"a":1,"b":{"$numberLong":"1"}}`,
		"relaxed with decimal":  `{"a":1.5,"b":{"$numberDecimal":"1"}}`,
		"canonical with int":    `{"a":{"$numberInt":"1"}}`,
		"canonical without int": `{"a":{"$numberDouble":"1.0"},"b":{"$date":{"$numberLong":"1"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			doc := parseJSON(t, originalJSON)
			actual, err := AppendJSON(nil, doc, doc, []byte(originalJSON))
			require.NoError(t, err)
			assert.Equal(t, originalJSON, string(actual))
		})
	}
}

func FuzzRoundTrip(f *testing.F) {
	for seed := range uint64(8) {
		generator := oracle.NewGenerator(seed)
		f.Add([]byte(generator.Document(generator.ID(0))))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		expected, err := extjson.Canonical.AppendDocument(nil, doc)
		document := Document{Script: &Script{}}
		fields, decodeErr := document.Decode(doc)
		if err != nil || decodeErr != nil || rawbson.Lookup(doc, "_id").Type == rawbson.Missing {
			return
		}
		// Encode normalizes array keys and booleans, and fails if that changes the bytes of _id.
		if reencoded, err := document.Encode(nil, fields); err == nil && !document.hasDuplicateKeys {
			actual, err := extjson.Canonical.AppendDocument(nil, reencoded)
			require.NoError(t, err)
			require.True(t, bytes.Equal(expected, actual), "expected %s, got %s", expected, actual)
		}
	})
}
