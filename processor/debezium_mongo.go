package processor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/redact"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/destination"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/debezium"
)

var (
	debeziumForms = []string{
		string(debezium.FormAuto), string(debezium.FormEnvelope), string(debezium.FormUnwrapped),
	}
	debeziumMissingDocumentModes = []string{"error", "skip"}
)

func newDebeziumSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Mapping").
		Summary("Converts the records of Debezium's MongoDB connector to changes.").
		Description(`
The processor decodes envelopes and the output of `+"`ExtractNewDocumentState`, in the format of `JsonConverter`, "+
			"with or without schemas. The `_id` of a delete is read from the metadata `kafka_key`. "+
			`Heartbeats and transaction boundaries are dropped.

The LSN of a change is derived from its record's position in the topic, or else from its arrival time.`).
		Fields(
			fields.NewEnumField("form", debeziumForms).
				Description("Whether the records are envelopes. `auto` fails on a tombstone with a numeric id if no "+
					"other record of the topic has been read."),
			fields.NewEnumField("missing_document", debeziumMissingDocumentModes).
				Description("How to handle an update with a null `after`, unless its delete is in the same batch. "+
					"`skip` is correct only with `capture.mode: change_streams_update_full` and lookups, where a "+
					"null `after` means that a delete follows."),
			service.NewInterpolatedStringField("namespace").Optional().
				Description("The `db.collection` of tombstones and unwrapped records. It may use `@kafka_topic`. The "+
					"default is the value written by `add.headers` or `add.fields`, or else the suffix of the "+
					"topic name."),
		).
		Fields(fields.NewMessageFormatFields()...)
}

func init() {
	service.MustRegisterBatchProcessor("debezium_mongo", newDebeziumSpec(), newDebeziumProcessor)
}

type debeziumProcessor struct {
	pipeline  *streamstate.Pipeline
	logger    *service.Logger
	reader    debezium.Reader
	namespace *service.InterpolatedString
	// getEncoder resolves format: auto at its first call.
	getEncoder func() message.Encoder
}

func newDebeziumProcessor(conf *service.ParsedConfig, resources *service.Resources) (service.BatchProcessor, error) {
	fieldReader := fields.Reader{Config: conf}
	processor := &debeziumProcessor{
		pipeline: streamstate.GetPipeline(resources),
		logger:   resources.Logger(),
		reader: debezium.Reader{
			Form:               debezium.Form(fieldReader.ReadEnum("form", debeziumForms...)),
			SkipPartialUpdates: fieldReader.ReadEnum("missing_document", debeziumMissingDocumentModes...) == "skip",
		},
		namespace: fields.Read(&fieldReader, conf.FieldInterpolatedString, "namespace"),
	}
	encoder := fieldReader.ReadMessageEncoder()
	processor.getEncoder = sync.OnceValue(func() message.Encoder {
		return encoder.ResolveFormat(processor.pipeline.LoadFormatPlan().DebeziumUsesBSON)
	})
	return processor, fieldReader.Err
}

func (p *debeziumProcessor) ProcessBatch(
	ctx context.Context, batch service.MessageBatch,
) ([]service.MessageBatch, error) {
	var inputBatch debeziumBatch
	for _, msg := range batch {
		namespace, err := p.resolveNamespace(msg)
		if err = cmp.Or(msg.GetError(), err); err == nil {
			err = inputBatch.addMessage(msg, namespace)
		}
		if err != nil {
			message.SetError(msg, "debezium_mongo", err)
			// The zero Record is skipped.
			inputBatch.records = append(inputBatch.records, debezium.Record{})
			inputBatch.origins = append(inputBatch.origins, debeziumOrigin{msg: msg})
		}
	}
	builder := message.BatchBuilder{Encoder: p.getEncoder()}
	events := p.reader.Read(inputBatch.records, p.newNamespaceLister(ctx))
	for i := range events {
		builder.SizeHint += len(events[i].Change.Doc) + 128
	}
	lsn := make([]byte, 0, 48*len(events))
	for i, origin := range inputBatch.origins {
		event := &events[i]
		err := cmp.Or(origin.msg.GetError(), event.Err)
		if err == nil && !event.IsSkipped {
			var arrivalMillis int64
			lsn, arrivalMillis = origin.appendLSN(lsn[len(lsn):])
			event.Change.LSN = lsn
			event.CompleteTimes(arrivalMillis)
			if builder.UsesBSON(event.Namespace) {
				err = builder.AddConvertedChange(origin.msg, event.Namespace, &event.Change)
			} else {
				err = builder.AddConvertedChange(origin.getMessage(), event.Namespace, &event.Change)
			}
		}
		if err != nil {
			msg := origin.getMessage()
			message.SetError(msg, "debezium_mongo", err)
			builder.AddMessage(msg)
		}
	}
	batch = builder.Build()
	if len(batch) == 0 {
		return nil, nil // Benthos never acknowledges an empty batch.
	}
	return []service.MessageBatch{batch}, nil
}

// newNamespaceLister returns nil if the pipeline has no known warehouse.
func (p *debeziumProcessor) newNamespaceLister(ctx context.Context) debezium.NamespaceLister {
	if len(p.pipeline.OutputWarehouses) == 0 {
		return nil
	}
	return func(topic string) (namespaces []change.Namespace, err error) {
		err = retry.Do(ctx, func() (err error) {
			reader := destination.NewReader(p.pipeline, destination.OpenOrCreate)
			defer reader.Close()
			namespaces, err = reader.ListNamespaces(ctx, topic)
			return err
		}, func(err error) { p.logger.Warnf("debezium_mongo: cannot list the tables: %v. Retrying.", err) })
		return namespaces, err
	}
}

func (p *debeziumProcessor) resolveNamespace(msg *service.Message) (namespace change.Namespace, err error) {
	if p.namespace == nil {
		return namespace, nil
	}
	name, err := p.namespace.TryString(msg)
	if err != nil {
		return namespace, fmt.Errorf("namespace: %w", redact.Error(err))
	}
	namespace.Database, namespace.Collection, _ = strings.Cut(name, ".")
	if namespace.Database == "" || namespace.Collection == "" {
		return namespace, fmt.Errorf("namespace evaluates to %q, which is not db.collection", name)
	}
	return namespace, nil
}

func (*debeziumProcessor) Close(context.Context) error { return nil }

// debeziumBatch holds the records of a message batch. origins[i] is the source of records[i].
type debeziumBatch struct {
	records []debezium.Record
	origins []debeziumOrigin
}

// debeziumOrigin is the source of a record: a message, or one record of a bundle message if bundleRecord is not nil.
type debeziumOrigin struct {
	msg          *service.Message
	bundleRecord *message.BundleRecord
}

func (b *debeziumBatch) addMessage(msg *service.Message, namespace change.Namespace) error {
	topic, _ := msg.MetaGet(message.MetaKafkaTopic)
	if !message.IsBundle(msg) {
		key, _ := msg.MetaGet(message.MetaKafkaKey)
		value, _ := msg.AsBytes() // AsBytes never returns an error.
		b.records = append(b.records, debezium.Record{
			Topic: topic, Key: []byte(key), Value: value, LookupHeader: msg.MetaGet, Namespace: namespace,
		})
		b.origins = append(b.origins, debeziumOrigin{msg: msg})
		return nil
	}
	bundle, err := message.DecodeBundle(msg)
	b.records = slices.Grow(b.records, len(bundle))
	b.origins = slices.Grow(b.origins, len(bundle))
	for i := range bundle {
		record := &bundle[i]
		b.records = append(b.records, debezium.Record{
			Topic: topic, Key: record.Key, Value: record.Value, LookupHeader: record.Headers, Namespace: namespace,
		})
		b.origins = append(b.origins, debeziumOrigin{msg, record})
	}
	return err
}

func (o debeziumOrigin) appendLSN(dst []byte) (lsn []byte, eventTimeMillis int64) {
	if o.bundleRecord != nil {
		return o.bundleRecord.AppendSyntheticLSN(dst)
	}
	return message.AppendSyntheticLSN(dst, o.msg)
}

func (o debeziumOrigin) getMessage() *service.Message {
	if o.bundleRecord != nil {
		return o.bundleRecord.NewMessage()
	}
	return o.msg
}
