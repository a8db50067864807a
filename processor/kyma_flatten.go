// Package processor adds kyma_flatten, schema_evolve and the other kyma-connect processors to Benthos.
package processor

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/destination"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func newFlattenSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Mapping").
		Summary("Converts documents into flat, typed rows.").
		Description("\nA JSON message becomes one flat object with the system columns. A BSON batch keeps its "+
			"payload and receives the settings in its metadata, and the output flattens it directly into columns. "+
			"JSON messages are also left to the output if only `schema_evolve` and `kyma_extent` follow.\n\n"+
			"Plain JSON from any other input is an insert, keyed by its `_id`. Blank lines are dropped.\n\n"+
			"A field that is not set takes the value that the table has recorded, or the default for a new table.").
		Fields(
			service.NewIntField("flatten_depth").Optional().
				Description("The maximum number of segments in a column's path. 1 gives a column for each "+
					"top-level field; 0 is no limit. The default is 2."),
			service.NewStringField("separator").Optional().
				Description("The string that joins the segments. The default is `.`, and `__` is the other common "+
					"choice."),
			newOptionalEnumField("mode", flatten.Columns, flatten.Packed).
				Description("`columns` is the default. `packed` gives only `_id` and `document`, the entire document "+
					"as Extended JSON."),
			newOptionalEnumField("arrays", flatten.ArraysTyped, flatten.ArraysJSON).
				Description("`typed`, the default, gives lists of scalars, of structs or of lists. `json` gives "+
					"Extended JSON."),
			newOptionalEnumField("decimal128_mode", flatten.DecimalDecimal, flatten.DecimalAuto, flatten.DecimalString).
				Description("`decimal`, the default, gives a DECIMAL(38, 18), `auto` a long or a double, and "+
					"`string` the exact literal. A value that the type cannot represent exactly is JSON."),
			newOptionalEnumField("id_maps", flatten.IDMapsJSON, flatten.IDMapsColumns).
				Description("How to flatten an object whose keys are all ids, such as ObjectIds, numbers or dates. "+
					"`json`, the default, gives one JSON column. `columns` gives a column for each key."),
			newOptionalEnumField("column_names", flatten.NamesOriginal, flatten.NamesPortable).
				Description("`original` is the default. With `portable`, a table's column names have only lowercase "+
					"ASCII letters, digits and `_`, with `__` as the separator."),
			newOptionalEnumField("legacy_uuid",
				flatten.UUIDBinary, flatten.UUIDCSharp, flatten.UUIDJava, flatten.UUIDPython).
				Description("The driver that wrote the binary values of subtype 3, which then become hyphenated "+
					"UUIDs. With `binary`, the default, they are base64."),
		)
}

func newOptionalEnumField[T ~string](name string, options ...T) *service.ConfigField {
	optionNames := make([]string, len(options))
	for i, option := range options {
		optionNames[i] = string(option)
	}
	return service.NewStringEnumField(name, optionNames...).Optional()
}

func init() {
	service.MustRegisterBatchProcessor("kyma_flatten", newFlattenSpec(), newFlattenProcessor)
}

// errGroupBeforeMapping prevents a leak: a mapping names a field by its full path, so it would not mask a field that
// flatten.GroupWriter has nested in a group.
var errGroupBeforeMapping = errors.New("the document has too many keys under a long name to be one flat object, " +
	"and a later processor would not find its fields: move that processor before kyma_flatten")

type flattenProcessor struct {
	logger   *service.Logger
	pipeline *streamstate.Pipeline
	config   flatten.Config
	// batchConfigJSON is the value of message.MetaFlatten for a BSON batch. It is boxed once, not for each message.
	batchConfigJSON any
	// getFormatPlan caches the result of Pipeline.LoadFormatPlan.
	getFormatPlan func() streamstate.FormatPlan

	// rowFormats maps a change.Namespace to its *rowFormat.
	rowFormats sync.Map
	// mu guards tableReader.
	mu          sync.Mutex
	tableReader *destination.Reader
}

// rowFormat describes the flat rows of one collection.
type rowFormat struct {
	shape flatten.Shape
	// configJSON is the value of message.MetaFlatten.
	configJSON any
}

func newFlattenProcessor(
	parsedConfig *service.ParsedConfig, resources *service.Resources,
) (service.BatchProcessor, error) {
	fieldValues, readErr := parsedConfig.FieldAny()
	fieldsJSON, marshalErr := json.Marshal(fieldValues)
	config, err := flatten.ParseConfig(fieldsJSON)
	pipeline := streamstate.GetPipeline(resources)
	return &flattenProcessor{
		logger:          resources.Logger(),
		pipeline:        pipeline,
		config:          config,
		batchConfigJSON: config.String(),
		getFormatPlan:   sync.OnceValue(pipeline.LoadFormatPlan),
		tableReader:     destination.NewReader(pipeline, destination.OpenIfExists),
	}, errors.Join(readErr, marshalErr, err)
}

// loadRowFormat returns the format of a collection's rows. A row is flattened before it reaches its table, so the
// settings that the table has recorded are read here, once.
func (p *flattenProcessor) loadRowFormat(ctx context.Context, namespace change.Namespace) *rowFormat {
	if format, isCached := p.rowFormats.Load(namespace); isCached {
		return format.(*rowFormat)
	}
	var tables []streamstate.DeterminedTable
	if p.pipeline.FindDeterminedTables != nil {
		tables = p.pipeline.FindDeterminedTables(namespace)
	}
	settings := p.config.Resolve(nil)
	// After a permanent error, or when the pipeline stops, the defaults apply. kyma_extent reports that error when it
	// loads the table, and rejects rows that do not fit the table.
	_ = retry.Do(ctx, func() (err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		settings, err = p.tableReader.ResolveRowSettings(ctx, p.config, tables)
		return err
	}, func(err error) { p.logger.Errorf("%v. Nothing is lost. Retrying.", err) })
	format, _ := p.rowFormats.LoadOrStore(namespace,
		&rowFormat{shape: flatten.Shape{Settings: settings}, configJSON: p.config.FixRowFields(settings).String()})
	return format.(*rowFormat)
}

func (p *flattenProcessor) ProcessBatch(
	ctx context.Context, batch service.MessageBatch,
) ([]service.MessageBatch, error) {
	var format *rowFormat
	var formatNamespace change.Namespace
	var rowWriter flatRowWriter
	var decoder message.Decoder
	combiner := message.Combiner{ChangeCountHint: len(batch)}
	defersFlattening := p.getFormatPlan().DefersFlattening
	processMessage := func(msg *service.Message, content *message.Content) (_ *service.Message, err error) {
		defer decoder.Reset()
		if content.IsBatch() {
			msg.MetaSetMut(message.MetaFlatten, p.batchConfigJSON)
			return msg, nil
		}
		if content.IsFlat {
			return nil, errors.New("the message is a flat row already: use kyma_flatten once, before schema_evolve")
		}
		if format == nil || content.Namespace != formatNamespace {
			format = p.loadRowFormat(ctx, content.Namespace)
			formatNamespace = content.Namespace
		}
		if defersFlattening {
			msg = combiner.AddMessage(msg, content)
		} else {
			err = p.replaceWithRow(&rowWriter, format.shape, msg, content)
		}
		if msg != nil && err == nil {
			msg.MetaSetMut(message.MetaFlatten, format.configJSON)
		}
		return msg, err
	}
	return processMessages("kyma_flatten", batch, &decoder, processMessage), nil
}

// flatRowWriter holds the buffers that the rows of one batch share.
type flatRowWriter struct {
	flattener flatten.Flattener[struct{}]
	arena     message.Arena
}

// replaceWithRow replaces the payload of the JSON message msg with its flat row.
func (p *flattenProcessor) replaceWithRow(
	rowWriter *flatRowWriter, shape flatten.Shape, msg *service.Message, content *message.Content,
) error {
	namespace := content.Namespace.String()
	row := flatten.OpenRow(rowWriter.arena.Reserve(content.EstimateRowSize()), namespace, &content.Change)
	var groupWriter flatten.GroupWriter
	err := rowWriter.flattener.Flatten(shape, &content.Change, func(cells []flatten.Cell[struct{}]) (err error) {
		for i := 0; i < len(cells) && err == nil; i++ {
			if description := cells[i].DescribeUnsupported(); description != "" {
				p.pipeline.WarnUnsupportedValue(p.logger, namespace, cells[i].Field.Name, description)
			}
			if cells[i].Field.Group != nil && p.pipeline.MapsFlatRows {
				return errGroupBeforeMapping
			}
			row, err = cells[i].AppendOrGroup(row, &groupWriter)
		}
		return err
	})
	if err == nil {
		content.SetRow(msg, rowWriter.arena.Commit(append(groupWriter.Flush(row), '}')))
	}
	return err
}

func (p *flattenProcessor) Close(context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tableReader.Close()
	return nil
}
