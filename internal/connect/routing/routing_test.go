package routing

import (
	"errors"
	"fmt"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// newMessages returns one insert into the collection shop.NAME for each of collectionNames. The _id is the index.
func newMessages(t *testing.T, encoder message.Encoder, collectionNames ...string) (messages service.MessageBatch) {
	t.Helper()
	for i, collectionName := range collectionNames {
		doc, err := extjson.Parse(nil, fmt.Appendf(nil, `{"_id":%d}`, i))
		require.NoError(t, err)
		builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: collectionName}, 0)
		builder.Add(change.Insert, []byte("8201"), 0, doc)
		messages, err = encoder.AppendMessages(messages, builder.Finish(), 0)
		require.NoError(t, err)
	}
	return messages
}

// describeBatches formats each batch as "TABLE NAMESPACE [KEYS]".
func describeBatches(tableBatches []*writer.Batch) (descriptions []string) {
	for _, tableBatch := range tableBatches {
		var keys []string
		for rowChange := range tableBatch.Changes.All() {
			keys = append(keys, string(rowChange.Key.Text))
		}
		descriptions = append(descriptions, fmt.Sprintf("%s %s %v", tableBatch.Table, tableBatch.Namespace, keys))
	}
	return descriptions
}

func parseTableField(t *testing.T, expression string) *service.InterpolatedString {
	t.Helper()
	if expression == "" {
		return nil
	}
	table, err := service.NewInterpolatedString(expression)
	require.NoError(t, err)
	return table
}

func TestGroupByTable(t *testing.T) {
	for _, testCase := range []struct {
		name     string
		encoder  message.Encoder
		table    string
		expected []string
	}{
		{"default table", message.Encoder{}, "", []string{"shop.a shop.a [0 2]", "shop.b shop.b [1]"}},
		{"static table", message.Encoder{}, "db.t", []string{"db.t shop.a [0 2]", "db.t shop.b [1]"}},
		{
			"interpolated table", message.Encoder{}, "db.${! @collection }",
			[]string{"db.a shop.a [0 2]", "db.b shop.b [1]"},
		},
		{
			"BSON batches are not merged", message.Encoder{BSON: true}, "",
			[]string{"shop.a shop.a [0]", "shop.b shop.b [1]", "shop.a shop.a [2]"},
		},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			messages := newMessages(t, testCase.encoder, "a", "b", "a")
			tableBatches, rejection := GroupByTable(messages, parseTableField(t, testCase.table))
			require.Nil(t, rejection)
			assert.Equal(t, testCase.expected, describeBatches(tableBatches))
			assert.False(t, tableBatches[0].LacksFlushSignal)
		})
	}
}

func TestPlainJSONRequiresTableField(t *testing.T) {
	messages := service.MessageBatch{service.NewMessage([]byte(`{"_id":1}`)), service.NewMessage([]byte(" "))}
	_, rejection := GroupByTable(messages, nil)
	require.NotNil(t, rejection)
	require.ErrorIs(t, rejection.FirstError, errNoTable)

	tableBatches, rejection := GroupByTable(messages, parseTableField(t, "db.t"))
	require.Nil(t, rejection)
	assert.Equal(t, []string{"db.t db.t [1]"}, describeBatches(tableBatches))
	assert.True(t, tableBatches[0].LacksFlushSignal)
}

func TestRejectionContainsOnlyInvalidMessages(t *testing.T) {
	messages := newMessages(t, message.Encoder{}, "a", "a", "a")
	messages[1].SetError(errors.New("cause"))
	messages = append(messages, messages[2].Copy())
	indexer := messages.Index()
	tableBatches, rejection := GroupByTable(messages, nil)
	assert.Equal(t, []string{"shop.a shop.a [0 2]"}, describeBatches(tableBatches))
	require.NotNil(t, rejection)
	require.ErrorContains(t, rejection.FirstError, `with key "1"`)
	var rejectedIndexes []int
	rejection.BatchError.WalkMessagesIndexedBy(indexer, func(i int, _ *service.Message, err error) bool {
		if err != nil {
			rejectedIndexes = append(rejectedIndexes, i)
		}
		return true
	})
	assert.Equal(t, []int{1, 3}, rejectedIndexes)
}
