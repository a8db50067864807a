package message

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

func TestNarrowedDocumentHasTypesOfRelaxedJSON(t *testing.T) {
	generator := oracle.NewGenerator(1)
	formatCanonical := func(doc []byte) string {
		canonicalJSON, err := extjson.Canonical.AppendDocument(nil, doc)
		require.NoError(t, err)
		return string(canonicalJSON)
	}
	var buffer []byte
	narrowedCount := 0
	for index := range 1000 {
		doc := generator.Document(generator.ID(index))
		relaxedJSON, err := extjson.Relaxed.AppendDocument(nil, doc)
		require.NoError(t, err)
		if bytes.Contains(relaxedJSON, []byte(`"$scope"`)) { // A table stores a scope as relaxed Extended JSON.
			continue
		}
		expected, err := extjson.Parse(nil, relaxedJSON)
		require.NoError(t, err)
		actual := narrowDocument(&buffer, doc)
		require.Equal(t, formatCanonical(expected), formatCanonical(actual))
		if len(actual) < len(doc) {
			narrowedCount++
		}
	}
	assert.Greater(t, narrowedCount, 100)
}

func TestOnlyAutomaticRelaxedBatchesAreNarrowed(t *testing.T) {
	newBatches := func(documentJSON string) []change.Batch {
		doc, err := extjson.Parse(nil, []byte(documentJSON))
		require.NoError(t, err)
		builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, 0)
		builder.Add(change.Insert, []byte("01"), 1, doc)
		return []change.Batch{builder.Finish()}
	}
	longBatches := newBatches(`{"_id": {"$numberLong": "1"}}`)
	automaticEncoder := Encoder{IsAutomatic: true}.ResolveFormat(true)
	assert.Equal(t, newBatches(`{"_id": 1}`), automaticEncoder.PrepareBatches(longBatches))
	for _, encoder := range []Encoder{{BSON: true}, {IsAutomatic: true, Mode: extjson.Canonical}} {
		assert.Equal(t, longBatches, encoder.ResolveFormat(true).PrepareBatches(longBatches))
	}
	assert.False(t, Encoder{}.ResolveFormat(true).BSON, "format: json")
	assert.False(t, Encoder{IsAutomatic: true, KeyField: "documentKey"}.ResolveFormat(true).BSON, "change events")
}
