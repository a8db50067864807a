package message

import (
	"context"
	"encoding/binary"
	"math"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// These metadata keys hold the key and the topic of a Kafka record.
const (
	MetaKafkaKey   = "kafka_key"
	MetaKafkaTopic = "kafka_topic"
)

// KafkaPosition is the position of a record in a Kafka topic.
//
// A document without an LSN derives one from its position, so every read by any process gives the same LSN. The offset
// alone is insufficient: it restarts at 0 when a topic is recreated or gains partitions, and old rows would then
// supersede new ones permanently. The timestamp alone can decrease. The LSN therefore starts with MaxTimestamp, which
// never decreases as the offset increases.
type KafkaPosition struct {
	Topic     string
	Partition int32
	// PartitionHash is a hash of Topic and Partition.
	PartitionHash uint32
	Offset        int64
	// MaxTimestamp is the maximum record timestamp in the partition up to Offset, in Unix milliseconds.
	MaxTimestamp int64
	// HasChangeMetadata is true if the record's headers contain change metadata.
	HasChangeMetadata bool
}

// NewMessage returns a message with payload, whose context holds p.
func (p KafkaPosition) NewMessage(payload []byte) *service.Message {
	return service.NewMessage(payload).WithContext(&kafkaPositionContext{context.Background(), p})
}

// kafkaPositionContext holds up to three context values in one allocation.
type kafkaPositionContext struct {
	context.Context
	position KafkaPosition
}

func (c *kafkaPositionContext) Value(key any) any {
	switch key.(type) {
	case kafkaPositionKey, signalsFlushKey:
		return &c.position
	case requiresMetadataKey:
		if c.position.HasChangeMetadata {
			return true
		}
	}
	return nil
}

func getKafkaPosition(msg *service.Message) *KafkaPosition {
	position, _ := msg.Context().Value(kafkaPositionKey{}).(*KafkaPosition)
	return position
}

// appendLSN appends the LSN of the documentNumber-th document of the record. The LSN has the same prefix format as
// change.ArrivalTime.FormatLSN, so that it sorts by time among resume tokens.
func (p *KafkaPosition) appendLSN(dst []byte, documentNumber int64) []byte {
	const hexDigits = "0123456789ABCDEF"
	unixMillis := min(p.MaxTimestamp, math.MaxUint32*1000)
	binaryLSN := append(make([]byte, 0, 32), 0x82)
	binaryLSN = binary.BigEndian.AppendUint64(binaryLSN, uint64(unixMillis/1000<<32|unixMillis%1000*1e6))
	binaryLSN = binary.BigEndian.AppendUint64(binaryLSN, uint64(p.Offset))
	binaryLSN = binary.BigEndian.AppendUint32(binaryLSN, p.PartitionHash)
	if documentNumber > 1 {
		binaryLSN = binary.BigEndian.AppendUint32(binaryLSN, uint32(documentNumber))
	}
	for _, octet := range binaryLSN {
		dst = append(dst, hexDigits[octet>>4], hexDigits[octet&15])
	}
	return dst
}
