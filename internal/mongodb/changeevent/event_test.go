package changeevent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

func parseJSON(t *testing.T, extendedJSON string) bson.Raw {
	t.Helper()
	var document bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON([]byte(extendedJSON), false, &document))
	return document
}

func assertDocumentEqual(t *testing.T, expectedJSON string, actual bson.Raw) {
	t.Helper()
	assert.Equal(t, parseJSON(t, expectedJSON).String(), actual.String())
}

func TestBuildEventSetsFullDocument(t *testing.T) {
	const document = `{"_id": 1, "total": 2}`
	for name, testCase := range map[string]struct{ event, document, expected string }{
		"update": {
			`{"operationType": "update", "fullDocument": true}`, document,
			`{"operationType": "update", "fullDocument": ` + document + `}`,
		},
		"update of a deleted document": {
			`{"operationType": "update"}`, "", `{"operationType": "update", "fullDocument": null}`,
		},
		"delete": {`{"operationType": "delete"}`, "", `{"operationType": "delete"}`},
		"delete of a document that moved to another shard": {
			`{"operationType": "delete"}`, document, `{"operationType": "replace", "fullDocument": ` + document + `}`,
		},
		"excluded shard key": {
			`{"operationType": "delete", "documentKey": {"user.ssn": 7, "username": "a", "_id": 1}}`, "",
			`{"operationType": "delete", "documentKey": {"username": "a", "_id": 1}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var fullDocument []byte
			if testCase.document != "" {
				fullDocument = parseJSON(t, testCase.document)
			}
			options := &Options{ExcludedFields: []string{"user"}}
			assertDocumentEqual(t, testCase.expected, options.BuildEvent(parseJSON(t, testCase.event), fullDocument))
		})
	}
}

func TestMergeFragmentsReassemblesSplitEvent(t *testing.T) {
	event := parseJSON(t, `{"_id": "token1", "splitEvent": {"fragment": 1, "of": 3}, "a": 1}`)
	for _, fragment := range []string{
		`{"_id": "token2", "splitEvent": {"fragment": 2, "of": 3}, "b": 2}`,
		`{"_id": "token3", "splitEvent": {"fragment": 3, "of": 3}, "c": 3}`,
	} {
		require.True(t, IsPartialEvent(event))
		event = MergeFragments(event, parseJSON(t, fragment))
	}
	assert.False(t, IsPartialEvent(event))
	assertDocumentEqual(t, `{"_id": "token3", "a": 1, "b": 2, "c": 3}`, event)
}

func TestAppendSyntheticEventBuildsInsertEvent(t *testing.T) {
	row := change.Change{Op: change.Insert, LSN: []byte("lsn"), EventTimeMillis: 1000, Doc: parseJSON(t, `{"_id": 1}`)}
	event := AppendSyntheticEvent(nil, change.Namespace{Database: "shop", Collection: "orders"}, row)
	assertDocumentEqual(t, `{
		"_id": {"_data": "lsn"}, "operationType": "insert", "wallTime": {"$date": "1970-01-01T00:00:01Z"},
		"ns": {"db": "shop", "coll": "orders"}, "documentKey": {"_id": 1}, "fullDocument": {"_id": 1}
	}`, event)
}
