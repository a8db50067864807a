package message

import (
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCombinedMessageReleasesAndReplacesItsOriginals(t *testing.T) {
	batch := service.MessageBatch{service.NewMessage([]byte(`{"_id": 1}`)), service.NewMessage([]byte(`{"_id": 2}`))}
	indexer := batch.Index()
	TrackOriginals(batch)
	var combiner Combiner
	var outputBatch service.MessageBatch
	for _, original := range batch {
		value, err := original.AsStructured()
		require.NoError(t, err)
		mappedMessage := original.Copy()
		mappedMessage.SetStructured(value)
		content, err := new(Decoder).Decode(mappedMessage)
		require.NoError(t, err)
		outputBatch = append(outputBatch, combiner.AddMessage(mappedMessage, &content))
		assert.False(t, original.HasStructured())
		assert.True(t, original.HasBytes())
	}
	require.Nil(t, outputBatch[1])
	assert.Equal(t, -1, indexer.IndexOf(outputBatch[0]), "a nack must not be attributed to one original")

	content, err := new(Decoder).Decode(outputBatch[0])
	require.NoError(t, err)
	changes, err := content.DecodeChanges()
	require.NoError(t, err)
	require.Equal(t, 2, changes.Len())
	assert.Less(t, string(changes.LSN(0)), string(changes.LSN(1)))
}
