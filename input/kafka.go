package input

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/destination"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/kafka"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

var kafkaFormats = []string{
	string(kafka.FormatAuto), string(kafka.FormatJSON), string(kafka.FormatBSON), string(kafka.FormatDebezium),
}

func newKafkaSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Reads Kafka topics as a member of a consumer group.").
		Description(`
An offset is committed only after all earlier records are acknowledged. Records of aborted transactions are skipped. A
committed offset that is no longer in the topic stops the pipeline.

Headers become metadata, in addition to `+"`kafka_key`, `kafka_topic`, `kafka_partition`, `kafka_offset`, "+
			"`kafka_timestamp_ms` and `kafka_tombstone_message`. A record written by the `kafka` output is "+
			"therefore read as the original change. Plain JSON is an insert, keyed by its `_id`, "+
			"with an LSN derived from its position in the topic.").
		Fields(kafka.NewClusterFields()...).
		Fields(
			service.NewStringListField("topics").
				Description("The topics to read. An item may be a comma-separated list."),
			service.NewBoolField("regexp_topics").Default(false).
				Description("Whether each of `topics` is a regular expression. New topics that match are also read."),
			service.NewStringField("consumer_group").
				Description("The consumer group that stores the offsets. Processes in one group share the partitions."),
			service.NewBoolField("start_from_oldest").Default(true).
				Description("Whether a topic with no committed offsets is read from its oldest record, "+
					"or from its end."),
			fields.NewEnumField("until", untilModes).
				Description("`caught_up` exits after the group has written all records that existed at startup."),
			service.NewDurationField("commit_period").Default("1s").
				Description("How often offsets are committed."),
			service.NewObjectField("group",
				service.NewDurationField("session_timeout").Default("10s").
					Description("The time without a heartbeat after which a member is removed from the group."),
				service.NewDurationField("rebalance_timeout").Default("60s").
					Description("How long a rebalance waits for a member. "+
						"Up to half of this time is used to write in-flight records."),
			).Description("`session_timeout` (10s) is the time without a heartbeat after which a member is removed "+
				"from the group. `rebalance_timeout` (60s) is how long a rebalance waits for a member."),
			service.NewStringField("max_in_flight_bytes").Default("128MiB").
				Description("The memory limit for records that are read and not yet acknowledged. "+
					"One fetch per broker is buffered in addition."),
			fields.NewEnumField("format", kafkaFormats).
				Description("`json` produces one message per record. `bson` combines the changes written by the "+
					"`kafka` output into BSON batches, which is several times as fast; other records are unchanged. "+
					"`debezium` bundles records for `debezium_mongo`, which must be the first processor. "+
					"`auto` is `json`, but uses one of the others if no component of the config can tell the "+
					"difference."),
		)
}

func init() {
	compat.RegisterIfAbsent("kafka", newKafkaSpec(), service.BatchInputConstructor(newKafkaInput))
}

func newKafkaInput(conf *service.ParsedConfig, resources *service.Resources) (_ service.BatchInput, err error) {
	if err := compat.CheckBenthosVersion(); err != nil {
		return nil, err
	}
	reader := fields.Reader{Config: conf}
	groupReader := fields.Reader{Config: conf.Namespace("group")}
	consumer := &kafka.Consumer{
		Group:            reader.ReadString("consumer_group"),
		Topics:           reader.ReadStringList("topics"),
		HasTopicPatterns: fields.Read(&reader, conf.FieldBool, "regexp_topics"),
		StartFromOldest:  fields.Read(&reader, conf.FieldBool, "start_from_oldest"),
		UntilCaughtUp:    reader.ReadEnum("until", untilModes...) == "caught_up",
		Format:           kafka.Format(reader.ReadEnum("format", kafkaFormats...)),
		CommitPeriod:     fields.Read(&reader, conf.FieldDuration, "commit_period"),
		SessionTimeout:   fields.Read(&groupReader, groupReader.Config.FieldDuration, "session_timeout"),
		RebalanceTimeout: fields.Read(&groupReader, groupReader.Config.FieldDuration, "rebalance_timeout"),
	}
	if !consumer.HasTopicPatterns {
		consumer.Topics = kafka.SplitCommaLists(consumer.Topics)
	}
	if consumer.AckQueue, err = newQueue(&reader, resources, message.Encoder{}); err != nil {
		return nil, err
	}
	consumer.Cluster, err = kafka.ParseCluster(&reader, kafka.InputComponent, resources.Logger(),
		consumer.AckQueue.CloseWithError)
	err = errors.Join(reader.Err, groupReader.Err, err)
	if err == nil && (len(consumer.Topics) == 0 || consumer.Group == "" || consumer.CommitPeriod <= 0) {
		err = errors.New("topics and consumer_group must not be empty, and commit_period must be positive")
	}
	pipeline := streamstate.GetPipeline(resources)
	consumer.TopicHistory = destination.TopicHistory{
		Pipeline: pipeline, Open: destination.OpenOrCreate, Group: consumer.Group,
	}
	consumer.ReadHistory = func(ctx context.Context, documents []debezium.DocumentID, belowLSN string) (
		map[debezium.DocumentID][]change.Change, error,
	) {
		tableReader := destination.NewReader(pipeline, destination.OpenOrCreate)
		defer tableReader.Close()
		return tableReader.ReadHistory(ctx, documents, belowLSN)
	}
	pipeline.AddPreflightCheck("kafka", func(ctx context.Context) error {
		history := destination.TopicHistory{Pipeline: pipeline, Open: destination.OpenIfExists, Group: consumer.Group}
		return consumer.Check(ctx, history)
	})
	runReader := func(ctx context.Context) error {
		consumer.Format = resolveKafkaFormat(consumer.Format, pipeline.LoadFormatPlan())
		return consumer.Run(ctx)
	}
	return &queuedInput{
		resources:      resources,
		queue:          consumer.AckQueue,
		runReader:      runReader,
		saveCheckpoint: consumer.Close,
	}, err
}

func resolveKafkaFormat(format kafka.Format, plan streamstate.FormatPlan) kafka.Format {
	switch {
	case format != kafka.FormatAuto:
		return format
	case plan.InputUsesBundles:
		return kafka.FormatDebezium
	case plan.InputUsesBSON:
		return kafka.FormatBSON
	}
	return kafka.FormatJSON
}
