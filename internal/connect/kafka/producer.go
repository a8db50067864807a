package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxRecordBytes is slightly below the broker's default socket.request.max.bytes of 100 MiB.
	maxRecordBytes = 96 << 20
	// batchOverheadBytes is an upper bound on the size of a record batch's header.
	batchOverheadBytes = 512
	// maxMissingTopicAttempts allows time for a broker to create a topic or to receive its metadata.
	maxMissingTopicAttempts = 3
)

// Producer writes records in order, and waits until every in-sync replica has them.
type Producer struct {
	cluster       *Cluster
	maxBatchBytes int
	// A kgo.Client has one size limit for both batches and records. Large records use a separate client, so that a
	// batch of small records never exceeds the topic's max.message.bytes.
	client, largeRecordClient *kgo.Client
}

// NewProducer returns a Producer without connecting. maxBatchBytes limits the size of a batch of several records.
func NewProducer(
	cluster *Cluster, compression kgo.CompressionCodec, maxBatchBytes int,
) (producer *Producer, err error) {
	producer = &Producer{cluster: cluster, maxBatchBytes: maxBatchBytes}
	newClient := func(maxBytes int) (*kgo.Client, error) {
		return cluster.newClient(kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(recordPartitioner{}),
			kgo.ProducerBatchCompression(compression), kgo.ProducerBatchMaxBytes(int32(maxBytes)))
	}
	if producer.client, err = newClient(producer.maxBatchBytes); err == nil {
		producer.largeRecordClient, err = newClient(maxRecordBytes)
	}
	return producer, err
}

// Connect retries until a broker responds.
func (p *Producer) Connect(ctx context.Context) error {
	return p.cluster.connectClient(ctx, p.client, 0)
}

// Write writes records in order. It retries until ctx is canceled or a fatal error occurs.
func (p *Producer) Write(ctx context.Context, records []*kgo.Record) (err error) {
	for len(records) > 0 && err == nil {
		recordCount := slices.IndexFunc(records, func(record *kgo.Record) bool {
			return getPartitionContext(record) != nil || p.isLargeRecord(record)
		})
		switch {
		case recordCount < 0:
			return p.produceWithRetry(ctx, p.client, records)
		case recordCount > 0:
			err = p.produceWithRetry(ctx, p.client, records[:recordCount])
		case getPartitionContext(records[0]) != nil:
			recordCount = 1
			err = p.broadcastRecord(ctx, records[0])
		default:
			recordCount = 1
			err = p.produceWithRetry(ctx, p.largeRecordClient, records[:1])
		}
		records = records[recordCount:]
	}
	return err
}

func (p *Producer) isLargeRecord(record *kgo.Record) bool {
	return batchOverheadBytes+estimateRecordSize(record) > p.maxBatchBytes
}

// broadcastRecord writes truncateRecord to every partition, because a consumer may be assigned only one. The write to
// partition 0 obtains the partition count.
func (p *Producer) broadcastRecord(ctx context.Context, truncateRecord *kgo.Record) error {
	if err := p.produceWithRetry(ctx, p.client, []*kgo.Record{truncateRecord}); err != nil {
		return err
	}
	var copies []*kgo.Record
	for partitionIndex := 1; partitionIndex < getPartitionContext(truncateRecord).partitionCount; partitionIndex++ {
		copies = append(copies, &kgo.Record{
			Topic:   truncateRecord.Topic,
			Key:     truncateRecord.Key,
			Value:   truncateRecord.Value,
			Headers: truncateRecord.Headers,
			Context: newPartitionContext(partitionIndex),
		})
	}
	return p.produceWithRetry(ctx, p.client, copies)
}

// produceWithRetry resends all records if any of them fails, so that the last record of each key remains the last.
func (p *Producer) produceWithRetry(ctx context.Context, client *kgo.Client, records []*kgo.Record) error {
	missingTopicCount := 0
	return p.cluster.retryOperation(ctx, func() error {
		results, err := p.produceAndWait(ctx, client, records)
		i := slices.IndexFunc(results, func(result kgo.ProduceResult) bool { return result.Err != nil })
		if i < 0 {
			return err
		}
		failedRecord := results[i].Record
		err = fmt.Errorf("cannot write to topic %s: %w", failedRecord.Topic, results[i].Err)
		switch {
		case isAnyError(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
			return p.newTooLargeError(failedRecord, err)
		case isAnyError(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
			missingTopicCount++
			if missingTopicCount == maxMissingTopicAttempts {
				return fmt.Errorf("%w %s, or it was deleted during this run: %w",
					errTopicMissing, failedRecord.Topic, results[i].Err)
			}
		}
		return err
	})
}

// produceAndWait returns when ctx is canceled. ProduceSync alone does not, because the client never aborts a record
// that it has sent.
func (p *Producer) produceAndWait(
	ctx context.Context, client *kgo.Client, records []*kgo.Record,
) (kgo.ProduceResults, error) {
	resultChannel := make(chan kgo.ProduceResults, 1)
	go func() { resultChannel <- client.ProduceSync(ctx, records...) }()
	for {
		select {
		case results := <-resultChannel:
			return results, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(warningInterval):
			p.cluster.logWarning(fmt.Errorf("no broker has yet accepted the records for topic %s", records[0].Topic))
		}
	}
}

func (p *Producer) newTooLargeError(record *kgo.Record, err error) error {
	if !p.isLargeRecord(record) {
		return &recordTooLargeError{error: err, requiredBytes: p.maxBatchBytes, isBatch: true}
	}
	size := batchOverheadBytes + estimateRecordSize(record)
	err = fmt.Errorf("%w (the record with key %#.200q takes %d bytes)", err, record.Key, size)
	return &recordTooLargeError{error: err, requiredBytes: size}
}

// Close closes the clients and discards any unwritten records.
func (p *Producer) Close() {
	p.client.Close()
	p.largeRecordClient.Close()
}
