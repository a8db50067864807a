package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

// produceEnvelopes writes a Debezium record for each word of changes, and a tombstone after each delete. The three
// characters of a word are the op code, the _id and the transaction number. All event times are within one second.
func (f *groupFixture) produceEnvelopes(changes string) (records []*kgo.Record) {
	for i, word := range strings.Fields(changes) {
		key := fmt.Appendf(nil, `{"id":"\"%c\""}`, word[1])
		after := fmt.Sprintf("%q", fmt.Sprintf(`{"_id": "%c", "shardKey": %d}`, word[1], i))
		if word[0] == 'd' {
			after = "null"
		}
		value := fmt.Appendf(nil, `{"after":%s,"source":{"db":"shop","collection":"orders",`+
			`"lsid":"s","txnNumber":%c,"wallTime":%d},"op":"%c"}`, after, word[2], 1000+i%1000, word[0])
		// The timestamps decrease, so an LSN cannot be derived from its record alone.
		timestamp := time.UnixMilli(int64(100_000 - i))
		records = append(records, &kgo.Record{Topic: testTopic, Key: key, Value: value, Timestamp: timestamp})
		if word[0] == 'd' {
			records = append(records, &kgo.Record{Topic: testTopic, Key: key, Timestamp: timestamp})
		}
	}
	require.NoError(f.t, f.client.ProduceSync(f.t.Context(), records...).FirstErr())
	return records
}

// mockTable holds the rows of each document in LSN order.
type mockTable map[debezium.DocumentID][]change.Change

func (m mockTable) listCurrentKeys() (keys []string) {
	for document, rows := range m {
		if rows[len(rows)-1].Op.HasFields() {
			keys = append(keys, document.Key)
		}
	}
	return keys
}

// writeFetch passes copies of records to consumer as one fetch, writes the resulting changes, and acknowledges them.
func (m mockTable) writeFetch(t *testing.T, consumer *Consumer, records []*kgo.Record) {
	consumer.ReadHistory = func(context.Context, []debezium.DocumentID, string) (
		map[debezium.DocumentID][]change.Change, error,
	) {
		return m, nil
	}
	records = slices.Clone(records)
	for i, record := range records {
		records[i] = new(*record)
	}
	require.NoError(t, consumer.sendFetches(t.Context(), newFetches(records...)))
	messages, ackMessages := readMessages(t, consumer, len(records))
	reader := debezium.Reader{Form: debezium.FormEnvelope}
	for i, msg := range messages {
		event := reader.Read([]debezium.Record{{
			Key: records[i].Key, Value: records[i].Value, LookupHeader: msg.MetaGet, Namespace: ordersNamespace,
		}}, nil)[0]
		require.NoError(t, event.Err)
		if !event.IsSkipped {
			event.Change.LSN, _ = message.AppendSyntheticLSN(nil, msg)
			document := debezium.DocumentID{
				Namespace: event.Namespace, KeyType: event.Change.Key.Type, Key: string(event.Change.Key.Text),
			}
			m[document] = append(m[document], event.Change)
		}
	}
	ackMessages()
}

// restartConsumer returns a new Consumer with the offset metadata that consumer would commit.
func (f *groupFixture) restartConsumer(consumer *Consumer) *Consumer {
	metadata := consumer.offsets.getCursor(firstPartition).ackedCheckpoint.formatMetadata()
	restartedConsumer := f.newConsumer()
	restartedConsumer.offsets.cursors = map[topicPartition]*partitionCursor{
		firstPartition: restoreCursor(f.t, &metadata),
	}
	return restartedConsumer
}

func TestShardKeyChangeIsIndependentOfRestartOffset(t *testing.T) {
	t.Parallel()
	for name, testCase := range map[string]struct {
		changes      string
		expectedKeys []string
	}{
		"move":                            {"ca1 ca2 da2", []string{"a"}},
		"move and delete":                 {"ca1 ca2 da2 da2", nil},
		"move and later delete":           {"ca1 ca2 da2 da3", nil},
		"move around another transaction": {"ca1 ca2 cb3 da2", []string{"a", "b"}},
		"insert and move":                 {"ca1 ca1 da1", []string{"a"}},
		"insert and delete":               {"ca1 da2 ca3 da3", nil},
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newGroupFixture(t, 1)
			records := fixture.produceEnvelopes(testCase.changes)
			for offset := 1; offset < len(records); offset++ {
				for _, isRestarted := range []bool{false, true} {
					table := mockTable{}
					consumer := fixture.newConsumer()
					table.writeFetch(t, consumer, records[:offset])
					if isRestarted {
						consumer = fixture.restartConsumer(consumer)
					}
					table.writeFetch(t, consumer, records[offset:])
					assert.ElementsMatch(t, testCase.expectedKeys, table.listCurrentKeys(),
						"offset %d, isRestarted %t", offset, isRestarted)
				}
			}
		})
	}
}

func TestRereadStartsAtOldestRetainedRecord(t *testing.T) {
	t.Parallel()
	fixture := newGroupFixture(t, 1)
	records := fixture.produceEnvelopes("ca1 ca2 da2")
	table := mockTable{}
	consumer := fixture.newConsumer()
	table.writeFetch(t, consumer, records[:2])
	require.NoError(t, fixture.broker.DeleteRecords(testTopic, 0, 1))
	table.writeFetch(t, fixture.restartConsumer(consumer), records[2:])
	assert.Equal(t, []string{"a"}, table.listCurrentKeys())
}

func TestRereadEndsIfRetentionEmptiesPartition(t *testing.T) {
	t.Parallel()
	fixture := newGroupFixture(t, 1)
	records := fixture.produceEnvelopes("ca1 cb1 da2")
	table := mockTable{}
	consumer := fixture.newConsumer()
	table.writeFetch(t, consumer, records[:2])
	require.NoError(t, fixture.broker.DeleteRecords(testTopic, 0, int64(len(records))))
	table.writeFetch(t, fixture.restartConsumer(consumer), records[2:])
	assert.Equal(t, []string{"b"}, table.listCurrentKeys())
}
