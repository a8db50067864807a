package input

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/destination"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/dump"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
)

func newMongoDumpSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Local").
		Summary("Loads the files of mongodump and mongoexport, and exits.").
		Description(`
The input reads mongodump directories, single `+"`.bson`"+` files and archives, and mongoexport JSON as lines, as an
array or indented. It also reads the shell syntax of mongosh, Compass and Robo 3T, and Atlas's snapshot exports. Each
may be compressed with gzip, zstd or bzip2, and may be in a tar or zip file. A document without an `+"`_id`"+` gets one
from its position. Every file is validated before any row is sent, so a corrupt dump changes no table.

A newer dump replaces a collection's current state. Loading the same dump again adds no row, and an older dump is
rejected. If no include field is set, every database is read except `+"`admin`, `config` and `local`"+`. Oplogs, views
and time series are skipped with a warning.`).
		Fields(
			service.NewStringListField("paths").
				Description("The files and directories to load. Each may be a glob pattern."),
			service.NewStringField("database").Optional().
				Description("The database of all files except archives. The default is the name of the mongodump "+
					"directory. For a standalone file, the default comes from a file name such as "+
					"`shop.orders.json`, or from `kyma_extent.table`, or else is `"+dump.DefaultDatabase+"`."),
			service.NewStringField("collection").Optional().
				Description("The collection of files that have no metadata. The files are then parts of one "+
					"collection, and a later document replaces an earlier one with the same `_id`. The default comes "+
					"from a file name such as `shop.orders.json`, or from `kyma_extent.table`, or else is each "+
					"file's name."),
			service.NewStringField("as_of").Default("").
				Description("The output of `kyma-connect position` from before the dump was started. Streamed "+
					"changes from that position on supersede the dump's rows, regardless of load order. The default "+
					"is the modification time of the files."),
			service.NewBoolField("allow_shrink").Default(false).
				Description("Whether a file with no end marker (`.bson`, an archive, JSON lines) may delete over "+
					"half of a table's documents. Such a file cannot be distinguished from a truncated one, "+
					"so by default the load stops before any table changes."),
		).
		Fields(newSelectionFields()...).
		Fields(
			service.NewStringField("checkpoint_cache").Optional().
				Description("The label of the cache that stores each collection's last load record. The default is "+
					"the warehouse of `kyma_extent`. With neither, dumps are ordered only by file modification time."),
			service.NewStringField("checkpoint_key").Default("default").
				Description("Distinguishes pipelines that load one collection into different tables of a warehouse."),
		).
		Fields(newQueueFields()...)
}

func init() {
	service.MustRegisterBatchInput("mongo_dump", newMongoDumpSpec(), newMongoDumpInput)
}

type mongoDumpInput struct {
	pipeline *streamstate.Pipeline
	config   dump.Config
}

func newMongoDumpInput(conf *service.ParsedConfig, resources *service.Resources) (_ service.BatchInput, err error) {
	if err := compat.CheckBenthosVersion(); err != nil {
		return nil, err
	}
	fieldReader := fields.Reader{Config: conf}
	pipeline := streamstate.GetPipeline(resources)
	host := streamstate.GetHost(resources)
	dumpInput := &mongoDumpInput{pipeline: pipeline, config: dump.Config{
		Paths: fieldReader.ReadStringList("paths"),
		Naming: dump.NamingConfig{
			Database: fieldReader.ReadString("database"), Collection: fieldReader.ReadString("collection"),
		},
		CheckpointKey: fieldReader.ReadString("checkpoint_key"),
		Logger:        resources.Logger(),
		AllowShrink:   fields.Read(&fieldReader, conf.FieldBool, "allow_shrink"),
		OnCollection:  pipeline.AddSourceCollection,
		ReportProgress: func(namespace change.Namespace, ackedBytes, totalBytes int64) {
			host.Progress.SetBytes(namespace.String(), ackedBytes, totalBytes)
		},
	}}
	if dumpInput.config.Selection, err = readSelection(&fieldReader, "*"); err != nil {
		return nil, err
	}
	if asOf := fieldReader.ReadString("as_of"); asOf != "" {
		if dumpInput.config.AsOf, err = change.ParsePosition(asOf); err != nil {
			return nil, fmt.Errorf("as_of: %w", err)
		}
	}
	if label := fieldReader.ReadString("checkpoint_cache"); label != "" {
		if dumpInput.config.Store, err = streamstate.NewCache(resources, label); err != nil {
			return nil, err
		}
	}
	queue, err := readQueue(&fieldReader, resources)
	dumpInput.config.AckQueue = queue
	pipeline.ReadsDump.Store(true)
	pipeline.AddPreflightCheck("mongo_dump", dumpInput.checkDump)
	err = errors.Join(err, fieldReader.Err)
	return &queuedInput{resources: resources, queue: queue, runReader: dumpInput.loadDump}, err
}

func (m *mongoDumpInput) loadDump(ctx context.Context) error {
	return m.withConfig(ctx, destination.OpenOrCreate, dump.Load)
}

func (m *mongoDumpInput) checkDump(ctx context.Context) error {
	return m.withConfig(ctx, destination.OpenIfExists, dump.Check)
}

// withConfig completes the config with the pipeline's settings and warehouses, and calls action with it.
func (m *mongoDumpInput) withConfig(
	ctx context.Context,
	openWarehouse destination.OpenFunc,
	action func(context.Context, dump.Config) error,
) (err error) {
	pipeline := m.pipeline
	config := m.config
	config.ProcessingDigest = pipeline.ProcessingDigest
	config.CheckCollectionNames = pipeline.CheckCollectionNames
	if config.Paths, err = expandGlobs(config.Paths); err != nil {
		return err
	}
	target := pipeline.SoleDestination
	if target != nil {
		config.Naming.Table = target.Table
	}
	if target != nil && config.Store == nil {
		store, err := openWarehouse(ctx, target.Warehouse)
		if fatal.IsFatal(err) {
			return err
		} else if err != nil {
			return fatal.New(fatal.InputFailed, fmt.Errorf("mongo_dump: %w", err),
				"Check the warehouse's address and permissions.")
		}
		if store != nil {
			defer store.Close()
			config.Store = warehouseStore{store.StateStore()}
		}
	}
	reader := destination.NewReader(pipeline, openWarehouse)
	defer reader.Close()
	config.FindTables = func(
		ctx context.Context, namespace change.Namespace,
	) (tables []dump.Table, isKnown bool, err error) {
		foundTables, isKnown, err := reader.FindTables(ctx, namespace)
		for _, table := range foundTables {
			tables = append(tables, table)
		}
		return tables, isKnown, err
	}
	return action(ctx, config)
}

// expandGlobs treats a path as a glob only if no file has that literal name.
func expandGlobs(paths []string) (expandedPaths []string, err error) {
	for _, path := range paths {
		matches := []string{path}
		if _, err := os.Stat(path); err != nil {
			if matches, _ = service.Globs(service.OSFS(), path); len(matches) == 0 {
				return nil, fatal.New(fatal.InputFailed, fmt.Errorf("mongo_dump: no file matches %s", path),
					"Check paths.")
			}
		}
		expandedPaths = append(expandedPaths, matches...)
	}
	return expandedPaths, nil
}

// warehouseStore implements dump.CheckpointStore with the same keys and storage as a kyma_state cache.
type warehouseStore struct{ kvstore.Store }

func (s warehouseStore) Set(ctx context.Context, key string, value []byte) error {
	_, err := s.Put(ctx, key, value, nil, true)
	return err
}
