package writer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// encodedRows is a commit whose extents have been written.
type encodedRows struct {
	commit  *warehouse.Commit
	update  *schemaUpdate
	extents []warehouse.Extent
	// hasSkippedValues is true if the extents lack values for which the schema had no column.
	hasSkippedValues atomic.Bool
	// dynamicKinds has the kinds of each field's values in the _kyma_dynamic of the extents.
	dynamicKinds map[*schema.Field]flatten.Kinds
}

var errSkippedValues = errors.New("the updated schema has no column for an observed list or member")

// A commit is large if it has more than largeCommitBytes. The sample of a large commit ends after sampleRowCount rows
// or sampleBytes.
const (
	largeCommitBytes = 4 << 20
	sampleRowCount   = 4096
	sampleBytes      = 2 << 20
)

// encodeRows evolves the schema of version for batches, and writes their extents.
//
// Most commits need no new column, so the rows are observed while they are written. If the observations change the
// layout, the extents are discarded and written again. A new table takes its first layout from a sample.
func (c *tableCommitter) encodeRows(
	version *warehouse.Version, batches []*pendingBatch, partitions []extentRows,
) (*encodedRows, error) {
	update, err := c.beginSchemaUpdate(version, batches)
	if err != nil {
		return nil, err
	}
	isLarge := sumBytes(batches) > largeCommitBytes
	if update.isNewTable && !isLarge {
		return c.observeAndWrite(version, update, batches, partitions)
	}
	if update.isNewTable {
		if err := update.applySample(batches); err != nil {
			return nil, err
		}
	}
	if isLarge { // A field near the threshold can cross it in any commit, and is not worth encoding that commit again.
		update.update.MinPromotedValues = countRows(batches) / 4
	}
	initialLayout := update.describeLayout()
	encoded, err := c.writeExtents(version, update, partitions)
	if err != nil {
		return nil, err
	}
	update.update.Apply(update.promotesAll)
	if !encoded.hasSkippedValues.Load() && update.describeLayout() == initialLayout {
		return encoded, nil
	}
	encoded.commit.Abort()
	if !update.isNewTable {
		return c.writeFinalExtents(version, update, partitions)
	}
	// The columns of a misleading sample would stay in the table, with the wrong types.
	if update, err = c.beginSchemaUpdate(version, batches); err != nil {
		return nil, err
	}
	return c.observeAndWrite(version, update, batches, partitions)
}

func sumBytes(batches []*pendingBatch) (byteCount int) {
	for _, batch := range batches {
		byteCount += batch.byteCount
	}
	return byteCount
}

func (c *tableCommitter) observeAndWrite(
	version *warehouse.Version, update *schemaUpdate, batches []*pendingBatch, partitions []extentRows,
) (*encodedRows, error) {
	if err := update.observeRows(batches, math.MaxInt, math.MaxInt); err != nil {
		return nil, err
	}
	update.update.Apply(update.promotesAll)
	return c.writeFinalExtents(version, update, partitions)
}

// writeFinalExtents is writeExtents for an update that has been applied to all rows.
func (c *tableCommitter) writeFinalExtents(
	version *warehouse.Version, update *schemaUpdate, partitions []extentRows,
) (*encodedRows, error) {
	encoded, err := c.writeExtents(version, update, partitions)
	if err == nil && encoded.hasSkippedValues.Load() {
		encoded.commit.Abort()
		err = fatal.New(fatal.TableIncompatible, fmt.Errorf("table %s: %w", c.tableName, errSkippedValues),
			"Nothing was written. This is a bug in kyma-connect: report it, "+
				"and write to a new table with arrays: json.")
	}
	return encoded, err
}

// writeExtents starts a commit, and writes one extent for each partition under the present layout of the schema.
func (c *tableCommitter) writeExtents(
	version *warehouse.Version, update *schemaUpdate, partitions []extentRows,
) (*encodedRows, error) {
	commit, err := version.BeginAppend(update.schema)
	if err != nil {
		return nil, err
	}
	encoded := &encodedRows{
		commit: commit, update: update, extents: make([]warehouse.Extent, len(partitions)),
		dynamicKinds: map[*schema.Field]flatten.Kinds{},
	}
	columnIndexes := indexColumns(commit.Columns)
	var writers errgroup.Group
	var previousFinished chan struct{}
	for i, partition := range partitions {
		// MongoDB produces a change stream on one thread, which stalls whenever the client does. Stream extents are
		// therefore encoded sequentially, leaving a CPU for the input, unless the input is blocked on this commit.
		// This shortens a backlog of inserts by 4% on two cores.
		if previousFinished != nil && partition.isFromChangeStream() {
			select {
			case <-previousFinished:
			case <-c.sink.FlushSignal.Raised():
			}
		}
		finished := make(chan struct{})
		previousFinished = finished
		weight := partition.getEncoderWeight()
		_ = c.sink.encoderSlots.Acquire(context.Background(), weight) // Acquire fails only if its context is canceled.
		writers.Go(func() (err error) {
			defer close(finished)
			defer c.sink.encoderSlots.Release(weight)
			writeRows := func(extentWriter *extent.Writer) error {
				writer := rowWriter{
					schemaUpdate: update, extent: extentWriter, columns: commit.Columns, columnIndexes: columnIndexes,
					onUnsupportedValue: c.sink.OnUnsupportedValue, encoded: encoded,
				}
				return writer.writeRows(partition)
			}
			encoded.extents[i], err = commit.AddExtent(writeRows)
			return err
		})
	}
	if err = writers.Wait(); err != nil {
		commit.Abort()
	}
	if err != nil && !fatal.IsFatal(err) {
		err = fmt.Errorf("cannot write an extent of table %s: %w", c.tableName, err)
	}
	return encoded, err
}
