package rawbson_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	. "github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// FuzzIterator checks that no input makes an accessor index out of bounds, and that Iterator and the driver return the
// same elements for a valid document.
func FuzzIterator(f *testing.F) {
	generator := oracle.NewGenerator(2)
	for i := range 30 {
		doc := generator.Document(generator.ID(i))
		f.Add([]byte(doc[4 : len(doc)-1]))
	}
	f.Fuzz(func(t *testing.T, elements []byte) {
		_ = visitValues(elements[:len(elements):len(elements)])
		doc := wrapElements(elements)
		requireAdvanceIfKeyMatchesNext(t, elements)
		requireAdvanceIfKeyMatchesNext(t, append(doc, elements...)[:len(doc)])
		if visitValues(doc) != nil {
			return
		}
		expectedElements, err := bson.Raw(doc).Elements()
		require.NoError(t, err)
		iterator := NewIterator(doc)
		for _, element := range expectedElements {
			require.True(t, iterator.Next())
			value := iterator.Value()
			require.Equal(t, []byte(element), append(AppendKey(nil, value.Type, iterator.Key()), value.Data...))
		}
		require.False(t, iterator.Next())
	})
}

// requireAdvanceIfKeyMatchesNext calls AdvanceIfKey before each element, with its key and with similar keys.
func requireAdvanceIfKeyMatchesNext(t *testing.T, doc []byte) {
	for iterator := NewIterator(doc); ; {
		iteratorBefore := iterator
		hasElement := iterator.Next()
		key := []byte("a")
		if hasElement {
			key = bytes.Clone(iterator.Key())
		}
		candidateKeys := [][]byte{key, nil, key[:len(key)/2], append(bytes.Clone(key), 'a'), bytes.ToUpper(key)}
		for _, candidateKey := range candidateKeys {
			candidateIterator := iteratorBefore
			prefix := NewKeyPrefix(candidateKey)
			if candidateIterator.AdvanceIfKey(&prefix) {
				require.True(t, hasElement)
				require.Equal(t, string(key), string(candidateKey))
				require.Equal(t, iterator, candidateIterator)
			} else {
				require.Equal(t, iteratorBefore, candidateIterator)
			}
		}
		if !hasElement {
			return
		}
	}
}

func TestAdvanceIfKeyMatchesKeysUnder16Bytes(t *testing.T) {
	for length := range 20 {
		key := bytes.Repeat([]byte("k"), length)
		doc := wrapElements(AppendString(AppendKey(nil, String, key), []byte("long enough to read ahead")))
		iterator := NewIterator(doc)
		prefix := NewKeyPrefix(key)
		require.Equal(t, length < 16, iterator.AdvanceIfKey(&prefix), length)
		requireAdvanceIfKeyMatchesNext(t, doc)
	}
}
