package processor

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

var conflictModes = []string{"keep_typed", "demote"}

func newEvolveSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Mapping").
		Summary("Configures the types of columns, and which fields are stored in typed columns.").
		Description("\nThe processor writes its settings to the `kyma_schema` metadata, and each table applies them "+
			"to its own schema. A JSON message also becomes a row with the values of infrequent fields in "+
			"`_kyma_dynamic`.\n\n"+
			"A commit is observed before it is stored, so ordinary fields are typed from the first row. A snapshot "+
			"of fewer documents than `window` promotes every field.").
		Fields(
			service.NewStringField("cache").Optional().
				Description("The label of the cache that keeps the layout of JSON rows across restarts, for outputs "+
					"other than tables. It has no effect on a table."),
			service.NewIntField("stability_threshold").Default(evolve.Defaults.Threshold).
				Description("The number of values of a field that the window must contain to "+
					"promote the field."),
			service.NewIntField("window").Default(evolve.Defaults.Window).
				Description("The length of the sliding window, in changes."),
			fields.NewEnumField("on_conflict", conflictModes).
				Description("How the history stores a value that does not fit its typed column. `keep_typed` sends "+
					"that value to `_kyma_dynamic`; `demote` also sends every later value of the field there. Queries "+
					"give the same results with both."),
			service.NewIntField("max_columns").Default(evolve.Defaults.MaxColumns).
				Description("The maximum number of fields that a table tracks, including the members of structs. "+
					"Fields are admitted in order of appearance, but objects with very many keys cannot use the last "+
					"tenth. The other fields stay in `_kyma_dynamic`."),
			service.NewBoolField("infer_typed_strings").Default(false).
				Description("Type a field as long, real, date or timestamp if most of its strings parse as one. "+
					"The other strings go to `NAME__string`. A string that has more information than its parsed "+
					"value, such as `1.10` or a time zone, is also stored in the column `NAME%text`."),
			service.NewStringMapField("columns").Default(map[string]any{}).
				Description("Pins the types of columns, by name: `bool`, `int`, `long`, `real`, `decimal`, "+
					"`string`, `date`, `timestamp`, `list` or `dynamic`. A value that the type cannot represent "+
					"exactly goes to a sibling column. A changed pin retypes the column. In packed mode these "+
					"columns are added next to the document.").
				Example(map[string]any{"total": "decimal", "customer.id": "long", "items[].price": "decimal"}),
		)
}

func init() {
	service.MustRegisterBatchProcessor("schema_evolve", newEvolveSpec(), newEvolveProcessor)
}

type evolveProcessor struct {
	planner *evolve.RowPlanner
	// batchPlanJSON is the value of message.MetaSchema for a BSON batch.
	batchPlanJSON any
}

func newEvolveProcessor(
	parsedConfig *service.ParsedConfig, resources *service.Resources,
) (service.BatchProcessor, error) {
	reader := fields.Reader{Config: parsedConfig}
	pins, pinsErr := evolve.ParsePins(fields.Read(&reader, parsedConfig.FieldStringMap, "columns"))
	planner := &evolve.RowPlanner{Log: resources.Logger(), Policy: evolve.Policy{
		Threshold:    reader.ReadInt("stability_threshold"),
		Window:       reader.ReadInt("window"),
		MaxColumns:   reader.ReadInt("max_columns"),
		Demotes:      reader.ReadEnum("on_conflict", conflictModes...) == "demote",
		InferStrings: fields.Read(&reader, parsedConfig.FieldBool, "infer_typed_strings"),
		Pins:         pins,
	}}
	var err error
	if label := reader.ReadString("cache"); label != "" {
		planner.Store, err = streamstate.NewCache(resources, label)
	}
	return &evolveProcessor{planner, evolve.NewPlan(planner.Policy, nil).String()},
		errors.Join(reader.Err, pinsErr, err, planner.Policy.Validate())
}

// rowMessage is a decoded JSON message of the batch that is being processed.
type rowMessage struct {
	message.Content
	msg *service.Message
}

// rowGroup identifies the messages that are planned together.
type rowGroup struct {
	namespace change.Namespace
	config    flatten.Config
}

func (p *evolveProcessor) ProcessBatch(
	ctx context.Context, batch service.MessageBatch,
) ([]service.MessageBatch, error) {
	messagesByGroup := map[rowGroup][]rowMessage{}
	var decoder message.Decoder
	decoder.ReserveForBatch(batch)
	collectMessage := func(msg *service.Message, content *message.Content) (*service.Message, error) {
		if content.IsBatch() {
			msg.MetaSetMut(message.MetaSchema, p.batchPlanJSON)
			return msg, nil
		}
		group := rowGroup{content.Namespace, content.Flatten}
		if len(messagesByGroup) == 0 { // Most batches have one group.
			messagesByGroup[group] = make([]rowMessage, 0, len(batch))
		}
		messagesByGroup[group] = append(messagesByGroup[group], rowMessage{*content, msg})
		return msg, nil
	}
	outputBatches := processMessages("schema_evolve", batch, &decoder, collectMessage)
	for group, messages := range messagesByGroup {
		settings := group.config.Resolve(nil)
		namespace := group.namespace.String()
		router := p.planner.PlanBatch(ctx, namespace, settings, func(observer *evolve.Observer) (int, int) {
			return len(messages), observeMessages(observer, messages)
		})
		rewriteMessages(router, settings, namespace, messages)
	}
	return outputBatches, nil
}

func observeMessages(observer *evolve.Observer, messages []rowMessage) (snapshotSize int) {
	for i := range messages {
		row := &messages[i]
		snapshotSize = max(snapshotSize, row.SnapshotSize)
		if err := observer.ObserveRow(i, &row.Change, row.IsFlat); err != nil {
			message.SetError(row.msg, "schema_evolve", err)
		}
	}
	return snapshotSize
}

// rewriteMessages sets message.MetaSchema on each message, and replaces its payload with the row that router renders.
func rewriteMessages(router *evolve.Router, settings flatten.Settings, namespace string, messages []rowMessage) {
	var rowArena message.Arena
	var planJSON any = router.PlanJSON
	for i := range messages {
		row := &messages[i]
		if row.msg.GetError() != nil {
			continue
		}
		row.msg.MetaSetMut(message.MetaSchema, planJSON)
		var err error
		rowJSON := rowArena.Reserve(row.EstimateRowSize())
		isConforming := router.IsConforming && row.IsFlat
		if isConforming {
			// Without this fast path, loading 500-byte documents with format: json takes 4% more CPU time.
			payload, _ := row.msg.AsBytes()
			rowJSON, isConforming = evolve.AppendConformingRow(rowJSON, payload, namespace, &row.Change)
		}
		if !isConforming {
			shape := flatten.Shape{Settings: settings, Flat: row.IsFlat}
			rowJSON, err = router.AppendRow(rowJSON, shape, namespace, &row.Change, i)
		}
		if err != nil {
			message.SetError(row.msg, "schema_evolve", err)
		} else {
			row.SetRow(row.msg, rowArena.Commit(rowJSON))
		}
	}
}

func (*evolveProcessor) Close(context.Context) error { return nil }
