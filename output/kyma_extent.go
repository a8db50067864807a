// Package output adds the kyma_extent and kafka outputs to Benthos.
package output

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/ackqueue"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/routing"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

func newExtentSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Commits changes to Iceberg tables, as zstd Parquet extents, exactly once.").
		Description("\nA batch is acknowledged only when its commit is synced to disk. A row that is already in the "+
			"table is dropped. A commit is retried indefinitely after a transient error. A permanent error stops "+
			"the pipeline.\n\n"+
			"Small extents are compacted, and orphan files are removed, in the background and when the input ends.\n\n"+
			"An errored message is never written: it stops the pipeline, unless a `fallback` output receives it.\n\n"+
			"Without `kyma_flatten` the default settings apply. Without `schema_evolve` each field takes the type "+
			"of its first value.").
		Fields(fields.NewWarehouseFields()...).
		Fields(
			service.NewInterpolatedStringField("table").Optional().
				Description("The table, as `db.name`. The default is the `db.collection` of the change. "+
					"Plain JSON has no namespace, and requires this field."),
			service.NewDurationField("commit_interval").Default("1s").
				Description("The maximum time that a change waits for its commit to start. A table commits sooner "+
					"when enough data is buffered, or when the input is waiting for acks."),
			service.NewBoolField("current_table").Default(true).
				Description("Whether to maintain the current-state table `db.name`, which has one row for each "+
					"document, beside the history `db.name__changes`. A finite run waits for it."),
			service.NewIntField("iceberg_version").Default(2).
				LintRule(`root = if this != 2 && this != 3 { ["iceberg_version must be 2 or 3"] }`).
				Description("The Iceberg format version of the current-state table. Version 2 has position delete "+
					"files. Version 3 has deletion vectors, which Databricks needs and Athena cannot read. "+
					"An existing table is upgraded to 3, and is never downgraded."),
			newTableOptionsField(),
			service.NewStringField("history_retention").Optional().Example("30d").Example("12h").
				Description("How long a row is retained after it is superseded, deleted or truncated. It is then "+
					"purged, and its files are deleted. By default all history is retained."),
			service.NewStringField("reader_grace").Optional().Advanced().Example("6h").
				Description("How long a replaced extent is retained for the queries that are reading it. "+
					"The default is `1h`, or `history_retention` if that is shorter. Without this field, a small "+
					"table with frequent commits retains them for as little as 2 minutes."),
			service.NewIntField("max_in_flight").Default(ackqueue.MaxBatches).
				Description("The maximum number of batches that wait for commits at the same time."),
		)
}

const extentComponent = "kyma_extent"

func init() {
	service.MustRegisterBatchOutput(extentComponent, newExtentSpec(), newExtentOutput)
}

// shutdownMaintenanceTimeout is the maximum time for which maintenance delays a shutdown after an interrupt.
const shutdownMaintenanceTimeout = 2 * time.Second

type extentOutput struct {
	resources *service.Resources
	pipeline  *streamstate.Pipeline
	config    writer.Config
	// warehouseConfig is the config of config.Warehouse.
	warehouseConfig warehouse.Config
	// Connect starts writer, monitor and pinApplier, so that constructing the output runs no maintenance.
	startOnce           sync.Once
	writer              *writer.Sink
	monitor             *writer.Monitor
	pinApplier          *pinApplier
	stopBackgroundTasks func()
	hasInputEnded       atomic.Bool

	table *service.InterpolatedString
	// fallbackKey is the key of this output in Pipeline.HasFallback: its warehouse and table fields.
	fallbackKey [2]string
	// freeSlotCount is max_in_flight minus the number of running WriteBatch calls.
	freeSlotCount atomic.Int64
	// interruptCtx is canceled by SIGINT, SIGTERM or a fatal error. Close needs it to distinguish those cases from the
	// end of the input, after which maintenance has no timeout.
	interruptCtx       context.Context
	cancelInterruptCtx context.CancelFunc
}

func newExtentOutput(
	parsedConfig *service.ParsedConfig, resources *service.Resources,
) (_ service.BatchOutput, _ service.BatchPolicy, maxInFlight int, err error) {
	if err := compat.CheckBenthosVersion(); err != nil {
		return nil, service.BatchPolicy{}, 0, err
	}
	reader := fields.Reader{Config: parsedConfig}
	pipeline := streamstate.GetPipeline(resources)
	logger := resources.Logger()
	output := &extentOutput{
		resources:   resources,
		pipeline:    pipeline,
		table:       fields.Read(&reader, parsedConfig.FieldInterpolatedString, "table"),
		fallbackKey: [2]string{reader.ReadString("warehouse"), reader.ReadString("table")},
	}
	config := writer.Config{
		CommitInterval: fields.Read(&reader, parsedConfig.FieldDuration, "commit_interval"),
		FlushSignal:    &pipeline.FlushSignal,
		OnUnsupportedValue: func(namespace, fieldName, description string) {
			pipeline.WarnUnsupportedValue(logger, namespace, fieldName, description)
		},
		Log: logger,
		Policy: maintenance.Policy{
			Retention:   readDuration(&reader, "history_retention"),
			GracePeriod: readDuration(&reader, "reader_grace"),
		},
		Metrics:           streamstate.NewCommitMetrics(resources),
		LoadLowWatermarks: checkpoint.ReadLowWatermarks[kvstore.Store],

		IsSnapshotRunning:   output.isSnapshotRunning,
		ListTables:          output.listTables,
		CurrentTableVersion: readCurrentTableVersion(&reader),
		TableOptions:        readTableOptions(&reader),
		ReadsDump:           pipeline.ReadsDump.Load,
		OnFatalError:        output.reportFatalError,
	}
	output.warehouseConfig = reader.ReadWarehouse()
	maxInFlight = reader.ReadInt("max_in_flight")
	if err := errors.Join(reader.Err, output.checkStaticTableOptions(config.TableOptions)); err != nil {
		return nil, service.BatchPolicy{}, 0, err
	}
	if config.Warehouse, err = output.warehouseConfig.Create(context.Background()); err != nil {
		return nil, service.BatchPolicy{}, 0, fatal.PrefixCause(extentComponent, err)
	}
	output.config = config
	pipeline.AddPreflightCheck(extentComponent, output.checkPreflight)
	output.interruptCtx, output.cancelInterruptCtx = newInterruptContext(pipeline.Host)
	output.freeSlotCount.Store(int64(maxInFlight))
	return output, service.BatchPolicy{}, maxInFlight, nil
}

// newInterruptContext subscribes to signals only in the kyma-connect command. Another host binary handles its own.
func newInterruptContext(host *streamstate.Host) (context.Context, context.CancelFunc) {
	if host.OnStop == nil {
		return context.WithCancel(context.Background())
	}
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
}

// readCurrentTableVersion returns the value of writer.Config.CurrentTableVersion.
func readCurrentTableVersion(reader *fields.Reader) int {
	version := reader.ReadInt("iceberg_version")
	if version != 2 && version != 3 {
		reader.Err = errors.Join(reader.Err, fmt.Errorf("iceberg_version must be 2 or 3, got %d", version))
	}
	if !fields.Read(reader, reader.Config.FieldBool, "current_table") {
		return 0
	}
	return version
}

func readDuration(reader *fields.Reader, name string) time.Duration {
	duration, err := maintenance.ParseDuration(reader.ReadString(name))
	if err != nil {
		reader.Err = errors.Join(reader.Err, fmt.Errorf("%s: %w", name, err))
	}
	return duration
}

func (o *extentOutput) Connect(ctx context.Context) error {
	if err := streamstate.CheckBeforeConnect(ctx, o.resources); err != nil {
		return err
	}
	o.startOnce.Do(o.startWriter)
	return nil
}

func (o *extentOutput) startWriter() {
	if name, ok := o.getStaticTable(); ok { // The input may send no batch.
		o.config.Warehouse.ScheduleHintCheck(name)
	}
	o.writer = writer.New(o.config)
	o.monitor = &writer.Monitor{
		Warehouse: o.config.Warehouse, ListTargets: o.listMonitoredTables, ListTables: o.writer.ListKnownTables,
		Log: o.config.Log,
	}
	ctx, cancel := context.WithCancel(o.interruptCtx)
	o.pinApplier = &pinApplier{output: o, appliedCollections: map[change.Namespace]bool{}}
	var wg sync.WaitGroup
	wg.Go(func() { o.pinApplier.run(ctx) })
	wg.Go(func() { o.reportTableOptionNames(ctx) })
	wg.Go(func() { o.config.Warehouse.AnnounceWriter(ctx, o.writer.ListKnownTables) })
	wg.Go(func() { streamstate.PublishCurrentTables(ctx, o.resources, o.writer.ListCurrentTables) })
	wg.Go(func() {
		if err := o.monitor.Run(ctx); err != nil {
			o.reportFatalError(err)
		}
	})
	o.stopBackgroundTasks = func() {
		cancel()
		wg.Wait()
	}
}

// reportFatalError stops the pipeline for a permanent error that no batch has caused.
func (o *extentOutput) reportFatalError(err error) {
	if streamstate.StopPipeline(o.resources, fatal.PrefixCause(extentComponent, err)) {
		o.cancelInterruptCtx()
	}
}

func (o *extentOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	defer o.freeSlotCount.Add(1)
	if o.freeSlotCount.Add(-1) == 0 {
		defer o.pipeline.FlushSignal.Raise()()
	}
	tableBatches, rejection := routing.GroupByTable(batch, o.table)
	if rejection != nil && !o.pipeline.HasFallback[o.fallbackKey] {
		return o.failBatch(ctx, rejection.FirstError)
	}
	for _, tableBatch := range tableBatches {
		tableBatch.IsCheckpointed = o.pipeline.IsCheckpointed && !tableBatch.LacksFlushSignal
	}
	err := o.writer.Write(ctx, tableBatches)
	if fatal.IsFatal(err) {
		return o.failBatch(ctx, fatal.PrefixCause(extentComponent, err))
	}
	if err == nil && rejection != nil {
		return rejection.BatchError
	}
	return err
}

// failBatch stops the pipeline with err. It blocks until ctx is canceled, so that a broker or a fallback output does
// not send the batch to another output.
func (o *extentOutput) failBatch(ctx context.Context, err error) error {
	if streamstate.StopPipeline(o.resources, err) {
		o.cancelInterruptCtx()
		<-ctx.Done()
		return service.ErrEndOfInput // Benthos sends neither an ack nor a nack for this error.
	}
	return err
}

func (o *extentOutput) Close(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.interruptCtx, func() { time.AfterFunc(shutdownMaintenanceTimeout, cancel) })()
	defer o.cancelInterruptCtx()
	o.startOnce.Do(func() {}) // This waits for a concurrent Connect.
	if o.writer != nil {
		o.stopBackgroundTasks()
		if o.interruptCtx.Err() == nil {
			o.pinApplier.applyPending(ctx)
		}
		o.hasInputEnded.Store(true)
		checkCtx, cancelCheck := context.WithCancel(o.interruptCtx)
		defer cancelCheck()
		defer context.AfterFunc(ctx, cancelCheck)()
		if err := o.monitor.CheckAtEnd(checkCtx); err != nil {
			o.reportFatalError(err)
		}
		o.writer.Finish(ctx)
		if err := o.checkTableOptionNames(o.interruptCtx); err != nil {
			o.reportFatalError(err)
		}
	}
	return o.config.Warehouse.Close()
}
