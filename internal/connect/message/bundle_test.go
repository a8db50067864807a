package message

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

func TestKafkaRecordIDIgnoresTimestamp(t *testing.T) {
	getRecordID := func(offset, timestamp, documentNumber int64) []byte {
		position := KafkaPosition{PartitionHash: 7, Offset: offset, MaxTimestamp: timestamp}
		return change.GetKafkaRecordID(position.appendLSN(nil, documentNumber))
	}
	for documentNumber := int64(1); documentNumber <= 2; documentNumber++ {
		recordID := getRecordID(1<<40, 5000, documentNumber)
		require.NotEmpty(t, recordID)
		require.Equal(t, recordID, getRecordID(1<<40, 9000, documentNumber))
		require.NotEqual(t, recordID, getRecordID(1<<40+1, 5000, documentNumber))
		require.NotEqual(t, recordID, getRecordID(1<<40, 5000, documentNumber+1))
	}
}

func TestKafkaLSNsSortByTimestampThenOffset(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	generateInt := func(maxBits int) int64 { return random.Int64N(1 << random.IntN(maxBits)) }
	for range 10_000 {
		earlier := KafkaPosition{PartitionHash: 7, Offset: generateInt(62), MaxTimestamp: generateInt(62)}
		documentNumber := 1 + generateInt(20)
		later := earlier
		later.Offset += 1 + generateInt(40)
		later.MaxTimestamp += generateInt(40)
		lsn := earlier.appendLSN(nil, documentNumber)
		require.Negative(t, bytes.Compare(lsn, earlier.appendLSN(nil, documentNumber+1)), earlier)
		require.Negative(t, bytes.Compare(lsn, later.appendLSN(nil, 1)), earlier)
	}
}

// FuzzBundle checks that a record round-trips through a bundle, and that decoding a corrupt payload does not panic.
func FuzzBundle(f *testing.F) {
	f.Add([]byte("key"), []byte("value"), "__op")
	f.Fuzz(func(t *testing.T, key, value []byte, header string) {
		firstPosition := KafkaPosition{Topic: "t", Offset: 1, MaxTimestamp: 5}
		secondPosition := KafkaPosition{Topic: "t", Offset: 3, MaxTimestamp: 6}
		builder := NewBundleBuilder(firstPosition, 0)
		builder.AddRecord(firstPosition, nil, nil)
		builder.AddRecord(secondPosition, key, value)
		builder.AddHeader(header, value)
		msg, _ := builder.Finish()
		records, err := DecodeBundle(msg)
		require.NoError(t, err)
		require.Len(t, records, 2)
		require.Equal(t, secondPosition, records[1].KafkaPosition)
		require.Equal(t, string(key), string(records[1].Key))
		require.Equal(t, string(value), string(records[1].Value))
		recordLSN, _ := records[1].AppendSyntheticLSN(nil)
		messageLSN, _ := AppendSyntheticLSN(nil, records[1].NewMessage())
		require.Equal(t, messageLSN, recordLSN)

		payload, _ := msg.AsBytes()
		copy(payload[len(header)%len(payload):], key)
		_, _ = DecodeBundle(msg)
	})
}
