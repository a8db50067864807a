package output

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/kafka"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

var (
	kafkaCompressionNames  = []string{"snappy", "lz4", "zstd", "gzip", "none"}
	kafkaCompressionCodecs = map[string]kgo.CompressionCodec{
		"snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		"gzip": kgo.GzipCompression(), "none": kgo.NoCompression(),
	}
)

func newKafkaSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Writes a record for each change to Kafka, in order for each key.").
		Description(`
The value is the document as JSON, and the headers contain the change metadata. A BSON batch becomes one record per
change. A truncate record is written to every partition, with a unique key.

A batch is acknowledged only when every in-sync replica has it. A transient error is retried indefinitely. An errored
message is never written.`).
		Fields(kafka.NewClusterFields()...).
		Fields(
			service.NewInterpolatedStringField("topic").
				Description("The topic. `${! @database }.${! @collection }` selects one topic per collection."),
			service.NewInterpolatedStringField("key").Optional().
				Description("The record key, which is hashed with murmur2 to select a partition. The default is a "+
					"JSON object of the namespace, `kyma_pk_type` and `kyma_pk`; plain JSON messages have no key."),
			service.NewBoolField("tombstones").Default(false).
				Description("Whether the value of a delete is null, so that log compaction removes its key. A "+
					"consumer that lags by more than the topic's `delete.retention.ms` then misses the delete."),
			fields.NewJSONModeField(extjson.Canonical).
				Description("The Extended JSON mode for the changes of a BSON batch. `canonical` preserves every "+
					"type. A JSON message is written unchanged."),
			service.NewMetadataExcludeFilterField("metadata").
				Description("`exclude_prefixes` lists the metadata keys that are not written as headers. Change "+
					"metadata is always written, and `kafka_` keys never are."),
			fields.NewEnumField("compression", kafkaCompressionNames).
				Description("The compression codec for record batches."),
			service.NewStringField("max_batch_bytes").Default("1MB").
				Description("The maximum size of a batch of several records; at most the topic's "+
					"`max.message.bytes`. A larger record is sent alone, and stops the pipeline if the broker "+
					"rejects it."),
			service.NewBoolField("ordered").Default(true).
				Description("Whether the order of each key's records is preserved. This requires one pipeline "+
					"thread, which is then the default, and a `max_in_flight` of 1."),
			service.NewIntField("max_in_flight").Default(1).
				Description("The maximum number of concurrent batch writes. More than 1 requires `ordered: false`."),
			service.NewBatchPolicyField("batching"),
		)
}

func init() {
	compat.RegisterIfAbsent("kafka", newKafkaSpec(), service.BatchOutputConstructor(newKafkaOutput))
}

type kafkaOutput struct {
	resources *service.Resources
	encoder   kafka.RecordEncoder
	producer  *kafka.Producer
}

func newKafkaOutput(
	conf *service.ParsedConfig, resources *service.Resources,
) (_ service.BatchOutput, policy service.BatchPolicy, maxInFlight int, err error) {
	if err := compat.CheckBenthosVersion(); err != nil {
		return nil, policy, 0, err
	}
	reader := fields.Reader{Config: conf}
	output := &kafkaOutput{resources: resources, encoder: kafka.RecordEncoder{
		Topic:            fields.Read(&reader, conf.FieldInterpolatedString, "topic"),
		Key:              fields.Read(&reader, conf.FieldInterpolatedString, "key"),
		MetadataFilter:   fields.Read(&reader, conf.FieldMetadataExcludeFilter, "metadata"),
		JSONMode:         reader.ReadJSONMode(),
		WritesTombstones: fields.Read(&reader, conf.FieldBool, "tombstones"),
	}}
	policy = fields.Read(&reader, conf.FieldBatchPolicy, "batching")
	maxInFlight = reader.ReadInt("max_in_flight")
	if maxInFlight > 1 && fields.Read(&reader, conf.FieldBool, "ordered") {
		return nil, policy, 0, fmt.Errorf("max_in_flight is %d, so batches can be reordered and a key's last record "+
			"may be stale: remove max_in_flight, or set ordered: false if every consumer orders by kyma_lsn",
			maxInFlight)
	}
	maxBatchBytes, err := humanize.ParseBytes(reader.ReadString("max_batch_bytes"))
	if err != nil || maxBatchBytes < 1<<10 || maxBatchBytes > 64<<20 {
		return nil, policy, 0, fmt.Errorf("max_batch_bytes is %q: use a size from 1KiB to 64MiB",
			reader.ReadString("max_batch_bytes"))
	}
	codec := kafkaCompressionCodecs[reader.ReadEnum("compression", kafkaCompressionNames...)]
	stopPipeline := func(err error) { streamstate.StopPipeline(resources, err) }
	cluster, err := kafka.ParseCluster(&reader, kafka.OutputComponent, resources.Logger(), stopPipeline)
	if err = errors.Join(reader.Err, err); err == nil {
		output.producer, err = kafka.NewProducer(cluster, codec, int(maxBatchBytes))
		streamstate.GetPipeline(resources).AddPreflightCheck("kafka", func(ctx context.Context) error {
			topic, _ := output.encoder.Topic.Static()
			return cluster.CheckOutput(ctx, topic)
		})
	}
	return output, policy, maxInFlight, err
}

func (o *kafkaOutput) Connect(ctx context.Context) error {
	if err := streamstate.CheckBeforeConnect(ctx, o.resources); err != nil {
		return err
	}
	return o.stopOnFatalError(ctx, o.producer.Connect(ctx))
}

func (o *kafkaOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	records, batchErr, err := o.encoder.EncodeBatch(batch)
	if err == nil {
		err = o.producer.Write(ctx, records)
	}
	if err == nil && batchErr != nil {
		return batchErr // A fallback output receives the errored messages. Otherwise the input stops.
	}
	return o.stopOnFatalError(ctx, err)
}

// stopOnFatalError stops the pipeline if err is fatal. It then blocks until shutdown, so that no later batch is
// written before the failed one.
func (o *kafkaOutput) stopOnFatalError(ctx context.Context, err error) error {
	if fatal.IsFatal(err) && streamstate.StopPipeline(o.resources, err) {
		<-ctx.Done()
		return service.ErrEndOfInput // With this error, Benthos neither acks nor nacks the batch.
	}
	return err
}

func (o *kafkaOutput) Close(context.Context) error {
	o.producer.Close()
	return nil
}
