package change_test

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	. "github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// FuzzKey checks that a key is valid UTF-8, and that the _id returned by DecodeID has the same key.
func FuzzKey(f *testing.F) {
	generator := oracle.NewGenerator(3)
	for i := range 400 {
		id := generator.ID(i)
		if i%2 == 0 {
			id = generator.Value(1)
		}
		f.Add(byte(id.Type), id.Data)
	}
	f.Fuzz(func(t *testing.T, idType byte, data []byte) {
		doc, start := rawbson.BeginDocument(nil)
		doc = rawbson.EndDocument(append(rawbson.AppendKey(doc, rawbson.Type(idType), "_id"), data...), start)
		key, _, err := AppendKey(nil, rawbson.Lookup(doc, "_id"))
		if err != nil {
			return
		}
		require.NotEmpty(t, key.Type)
		require.True(t, utf8.Valid(key.Text), "%q", key.Text)
		id, err := key.DecodeID()
		require.NoError(t, err)
		decodedKey, _, err := AppendKey(nil, id)
		require.NoError(t, err)
		require.Equal(t, key.Type+" "+string(key.Text), decodedKey.Type+" "+string(decodedKey.Text))
	})
}
