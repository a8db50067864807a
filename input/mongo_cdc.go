// Package input adds the mongo_cdc input to Benthos.
package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/cdc"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/changeevent"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/changestream"
)

var (
	snapshotModes     = []string{string(cdc.SnapshotInitial), string(cdc.SnapshotNever), string(cdc.SnapshotOnly)}
	untilModes        = []string{"forever", "caught_up"}
	outputModes       = []string{"full_document", "change_stream"}
	positionLostModes = []string{"stop", "resync"}
	fullDocumentModes = []string{
		string(changestream.FullDocumentAuto), string(changestream.FullDocumentLookup),
		string(changestream.FullDocumentPostImage),
	}
)

const mongoCDCDescription = "\nThe source is MongoDB 5.0 or later, as a replica set or a sharded cluster, or " +
	"Amazon DocumentDB. The `read` role is sufficient, and the input never writes to the source.\n\n" +
	"Delivery is at least once, and the last message of each key is its current state. " +
	"A position is saved only after every earlier change is acknowledged. " +
	"A nacked message is sent again, with all later messages of its key.\n\n" +
	"When `exclude_fields`, `collection_options` or a processor changes between runs, each affected collection " +
	"gets a new snapshot. With `snapshot: never` each start logs a warning instead, until the collection is resynced."

func newMongoCDCSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Takes a snapshot of MongoDB collections, and then reads their change stream.").
		Description(mongoCDCDescription).
		Fields(NewAddressFields()...).
		Fields(newSelectionFields()...).
		Fields(
			newCollectionOptionsField(),
			service.NewStringField("checkpoint_cache").
				Description("The label of the cache that stores checkpoints: `kyma_state`, or another durable cache."),
			service.NewStringField("checkpoint_key").Default("default").
				Description("Distinguishes pipelines that read the same database and share a cache."),
			fields.NewEnumField("snapshot", snapshotModes).
				Description("`initial` takes one snapshot of each collection. `never` starts from `start_at`, or from "+
					"the current position; a collection that is later replaced, as by `$out`, still gets a snapshot. "+
					"`only` takes a snapshot and exits, and the next run takes a new one; it also reads views, time "+
					"series and standalone servers."),
			service.NewIntField("snapshot_rate_limit").Default(0).
				Description("The maximum number of documents per second that snapshots read, over all collections. "+
					"0 is unlimited."),
			service.NewStringField("start_at").Default("").
				Description("With `snapshot: never`, the position at which the change stream starts if there is no "+
					"checkpoint: the output of `kyma-connect position`, or a time such as `2027-01-02T15:04:05Z`."),
			fields.NewEnumField("on_position_lost", positionLostModes).
				Description("The action when the saved position is no longer in the oplog. `resync` takes new "+
					"snapshots of the database's collections, as `kyma-connect resync` does; the history then lacks "+
					"the changes in between."),
			fields.NewEnumField("until", untilModes).
				Description("`caught_up` exits when every write from before the start, or from before the end of a "+
					"snapshot, is acknowledged."),
			fields.NewEnumField("full_document", fullDocumentModes).
				Description("The source of an update's document. `auto` uses the post-image, which is exact, if the "+
					"collection has `changeStreamPreAndPostImages` and the image has not expired, and otherwise a "+
					"lookup. `lookup` always fetches the document as of the lookup, whose time is "+
					"`kyma_observed_at`. `post_image` stops the pipeline if an update has no image."),
			fields.NewEnumField("output_mode", outputModes).
				Description("`change_stream` emits MongoDB's complete change event instead of the document, for "+
					"outputs other than `kyma_extent`. It needs `format: json`."),
			service.NewBoolField("update_description").Default(true).
				Description("With `output_mode: change_stream`, whether an update event lists the changed fields."),
			service.NewBoolField("pre_images").Default(false).
				Description("With `output_mode: change_stream`, whether events have `fullDocumentBeforeChange`. It "+
					"needs `changeStreamPreAndPostImages` on each collection, and is null once an image has expired."),
		).
		Fields(newQueueFields()...)
}

func init() {
	service.MustRegisterBatchInput("mongo_cdc", newMongoCDCSpec(), newMongoCDCInput)
}

type mongoCDCInput struct {
	queuedInput
	source *cdc.Source
	// hasStarted is false in doctor, which must not overwrite the status of a running pipeline.
	hasStarted atomic.Bool
}

func newMongoCDCInput(parsedConfig *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
	if err := compat.CheckBenthosVersion(); err != nil {
		return nil, err
	}
	reader := &fields.Reader{Config: parsedConfig}
	config := cdc.Config{
		SnapshotMode:         cdc.SnapshotMode(reader.ReadEnum("snapshot", snapshotModes...)),
		SnapshotRateLimit:    reader.ReadInt("snapshot_rate_limit"),
		UntilCaughtUp:        reader.ReadEnum("until", untilModes...) == "caught_up",
		ResyncOnPositionLost: reader.ReadEnum("on_position_lost", positionLostModes...) == "resync",
		FullDocument:         changestream.FullDocumentMode(reader.ReadEnum("full_document", fullDocumentModes...)),
		CheckpointKey:        reader.ReadString("checkpoint_key"),
		Log:                  resources.Logger(),
	}
	config.UntilCaughtUp = config.UntilCaughtUp || streamstate.GetHost(resources).UntilCaughtUp
	if config.SnapshotRateLimit < 0 {
		return nil, fmt.Errorf("snapshot_rate_limit is %d: use a number of documents per second, or 0 for no limit",
			config.SnapshotRateLimit)
	}
	var err error
	if config.Address, err = ReadAddress(reader); err != nil {
		return nil, err
	}
	if config.Selection, err = readSelection(reader, config.Address.Database()); err != nil {
		return nil, err
	}
	if config.Store, err = streamstate.NewCache(resources, reader.ReadString("checkpoint_cache")); err != nil {
		return nil, err
	}
	queue, err := readQueue(reader, resources)
	if err != nil {
		return nil, err
	}
	config.Queue = queue
	if err := errors.Join(reader.Err, readStartAt(reader, &config), readOutputMode(reader, &config)); err != nil {
		return nil, err
	}
	if config.EventOptions != nil {
		queue.SetKeyField(changeevent.DocumentKeyField)
	}
	return buildMongoCDCInput(config, queue, resources), reader.Err
}

func readStartAt(reader *fields.Reader, config *cdc.Config) error {
	startAt := reader.ReadString("start_at")
	if startAt == "" {
		return nil
	}
	if config.SnapshotMode != cdc.SnapshotNever {
		return errors.New(
			"start_at needs snapshot: never, since a snapshot starts the change stream at its own position")
	}
	position, err := change.ParsePosition(startAt)
	if err != nil {
		return fmt.Errorf("start_at: %w", err)
	}
	config.StartAt = &position
	return nil
}

func readOutputMode(reader *fields.Reader, config *cdc.Config) error {
	eventOptions := &changeevent.Options{
		HasUpdateDescription: fields.Read(reader, reader.Config.FieldBool, "update_description"),
		HasPreImages:         fields.Read(reader, reader.Config.FieldBool, "pre_images"),
		ExcludedFields:       config.Selection.ExcludedFields(),
	}
	emitsEvents := reader.ReadEnum("output_mode", outputModes...) == "change_stream"
	switch {
	case emitsEvents && reader.ReadString("format") == "bson":
		return errors.New("output_mode: change_stream needs format: json")
	case emitsEvents:
		config.EventOptions = eventOptions
	case eventOptions.HasPreImages:
		return errors.New("pre_images needs output_mode: change_stream")
	}
	return nil
}

// buildMongoCDCInput creates the source, and registers it with the pipeline's status, metrics and preflight checks.
func buildMongoCDCInput(config cdc.Config, queue *ackqueue.Queue, resources *service.Resources) *mongoCDCInput {
	pipeline := streamstate.GetPipeline(resources)
	metrics := streamstate.NewSourceMetrics(resources)
	connectorID := cmp.Or(pipeline.StreamID, resources.Label(), config.CheckpointKey)
	config.OnReport = metrics.PublishReport
	config.OnRetry = metrics.RecordRetry
	config.AmendReport = func(report *status.Report) {
		report.ID = connectorID
		pipeline.AddOutputErrors(report)
		pipeline.AddCurrentTables(report)
	}
	source := cdc.New(config)
	input := &mongoCDCInput{queuedInput: queuedInput{resources: resources, queue: queue}, source: source}
	input.saveCheckpoint = source.SaveCheckpoints
	input.runReader = func(ctx context.Context) error {
		input.hasStarted.Store(true)
		setPipelineHooks(&source.Config, pipeline)
		return source.Run(ctx)
	}
	pipeline.AddPreflightCheck("mongo_cdc", func(ctx context.Context) error {
		setPipelineHooks(&config, pipeline)
		return cdc.Preflight(ctx, config)
	})
	pipeline.AddConnector(connectorID, streamstate.Connector{
		GetReport:       source.BuildReport,
		SaveFinalReport: source.PublishFinalReport,
	})
	return input
}

// setPipelineHooks copies the hooks of pipeline to config. In streams mode they are set only when the input connects.
func setPipelineHooks(config *cdc.Config, pipeline *streamstate.Pipeline) {
	config.FindMissingTables = pipeline.FindMissingTables
	config.GetProcessorDigest = pipeline.ComputeTransformDigest
	config.CheckCollectionNames = pipeline.CheckCollectionNames
}

// Close implements service.BatchInput. It also saves the final status report.
func (m *mongoCDCInput) Close(ctx context.Context) error {
	err := m.queuedInput.Close(ctx)
	if m.hasStarted.Load() {
		m.source.PublishFinalReport(nil)
	}
	return err
}
