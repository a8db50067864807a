package mapping

import (
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

// describeMessages formats each change of messages as "OP PAYLOAD", after expanding BSON batches to JSON.
func describeMessages(t *testing.T, messages service.MessageBatch) (descriptions []string) {
	t.Helper()
	for _, msg := range messages {
		for _, changeMessage := range message.Expand(nil, msg, extjson.Relaxed) {
			payload, err := changeMessage.AsBytes()
			require.NoError(t, err)
			descriptions = append(descriptions, message.GetMetadata(changeMessage, message.MetaOp)+" "+string(payload))
		}
	}
	return descriptions
}

func TestMapBatchGivesSameChangesForJSONAndBSON(t *testing.T) {
	const source = `root = if this.card == "none" { deleted() } else ` +
		`{ {"card": this.card.uppercase(), "op": @kyma_op} }`
	executor, err := bloblang.Parse(source)
	require.NoError(t, err)
	script, err := NewScript(source)
	require.NoError(t, err)
	mapper := Mapper{Executor: executor, Script: script, AppliesTo: func(namespace change.Namespace) (bool, error) {
		return namespace.Collection == "orders", nil
	}}

	orders := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, 0)
	orders.Add(change.Insert, []byte("8201"), 0, parseJSON(t, `{"_id":1,"card":"a"}`))
	orders.Add(change.Insert, []byte("8202"), 0, parseJSON(t, `{"_id":2,"card":4111}`))
	orders.Add(change.Update, []byte("8203"), 0, parseJSON(t, `{"_id":3,"card":"none"}`))
	orders.Add(change.Delete, []byte("8204"), 0, parseJSON(t, `{"_id":4}`))
	users := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "users"}, 0)
	users.Add(change.Insert, []byte("8205"), 0, parseJSON(t, `{"_id":5,"card":"b"}`))
	changeBatches := []change.Batch{orders.Finish(), users.Finish()}

	for name, encoder := range map[string]message.Encoder{"JSON": {}, "BSON": {BSON: true}} {
		t.Run(name, func(t *testing.T) {
			var messages service.MessageBatch
			for _, changeBatch := range changeBatches {
				messages, err = encoder.AppendMessages(messages, changeBatch, 0)
				require.NoError(t, err)
			}
			mappedMessages := mapper.MapBatch(messages)
			assert.Equal(t, []string{
				`insert {"_id":1,"card":"A","op":"insert"}`,
				`insert {"namespace":"shop.orders","key":"2","key_type":"number","op":"insert",` +
					`"error":"the mapping failed at line 1, on this.card: expected string value, got number"}`,
				`delete {"_id":3}`,
				`delete {"_id":4}`,
				`insert {"_id":5,"card":"b"}`,
			}, describeMessages(t, mappedMessages))
			for i, msg := range mappedMessages {
				assert.Equal(t, i == 1, msg.GetError() != nil, "whether message %d is errored", i)
			}
		})
	}
}

func TestMapBatchPreservesObservationTimes(t *testing.T) {
	const source = `root = {"observed": @kyma_observed_at}`
	executor, err := bloblang.Parse(source)
	require.NoError(t, err)
	script, err := NewScript(source)
	require.NoError(t, err)
	mapper := Mapper{Executor: executor, Script: script, AppliesTo: func(change.Namespace) (bool, error) {
		return true, nil
	}}
	builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, 0)
	for _, observedMillis := range []int64{2000, 0} {
		builder.AddChange(&change.Change{
			LSN: []byte("82"), EventTimeMillis: 1000, ObservedTimeMillis: observedMillis,
			Doc: parseJSON(t, `{"_id":1}`),
		})
	}
	changeBatch := builder.Finish()
	for _, encoder := range []message.Encoder{{}, {BSON: true}} {
		messages, err := encoder.AppendMessages(nil, changeBatch, 0)
		require.NoError(t, err)
		messages = mapper.MapBatch(messages)
		expected := []string{`insert {"_id":1,"observed":"1970-01-01T00:00:02Z"}`, `insert {"_id":1,"observed":null}`}
		assert.Equal(t, expected, describeMessages(t, messages))
		var actualTimes []int64
		for _, msg := range messages {
			content, err := new(message.Decoder).Decode(msg)
			require.NoError(t, err)
			require.NoError(t, content.ForEachChange(func(rowChange *change.Change) error {
				actualTimes = append(actualTimes, rowChange.ObservedTimeMillis)
				return nil
			}))
		}
		assert.Equal(t, []int64{2000, 0}, actualTimes)
	}
}
