package writer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// errRowsAlreadyCommitted aborts a commit whose extents contain rows that were committed after they were written.
var errRowsAlreadyCommitted = fmt.Errorf("%w: another writer committed some of the rows", warehouse.ErrConflict)

// tableCommitter performs the commits of one table, sequentially.
//
// It does not need the outcome of a failed commit: it reloads the table, and the deduplicator drops the rows that are
// already committed.
type tableCommitter struct {
	sink         *Sink
	tableName    warehouse.TableName
	head         *warehouse.Head
	deduplicator deduplicator
	tracker      evolve.Tracker
	// conflictCount and failureCount count the current commit's conflicts and other errors.
	conflictCount, failureCount     int
	conflictBackOff, failureBackOff backoff.BackOff
	// rowLossSequence is the RowLoss.Sequence that the table had when this committer first loaded it.
	rowLossSequence int64
	hasLoadedTable  bool
	// publishedSequence is the sequence number of the version in the last call of publishVersion.
	publishedSequence int64
}

func (c *tableCommitter) commitBatches(ctx context.Context, batches []*pendingBatch) error {
	c.conflictCount = 0
	c.failureCount = 0
	c.conflictBackOff = retry.NewConflictBackOff()
	c.failureBackOff = retry.NewBackOff()
	for {
		err := c.attemptCommit(ctx, batches)
		if err == nil || fatal.IsFatal(err) || ctx.Err() != nil {
			return err
		}
		c.backOff(ctx, err)
	}
}

// backOff waits before the next attempt. The caller checks whether ctx is canceled.
func (c *tableCommitter) backOff(ctx context.Context, cause error) {
	// The first missing file is treated as a conflict: a purge may have superseded this version.
	if errors.Is(cause, warehouse.ErrConflict) || (errors.Is(cause, fs.ErrNotExist) && c.conflictCount == 0) {
		c.conflictCount++
		_ = retry.Wait(ctx, c.conflictBackOff)
		return
	}
	if c.sink.Metrics != nil {
		c.sink.Metrics.RecordRetry(c.tableName.String(), cause)
	}
	remedy := ""
	if objectstore.IsDiskFull(cause) {
		remedy = " Free disk space, for example with kyma-connect compact --grace 0."
	}
	c.sink.Log.Errorf("%v. Nothing is lost.%s Retrying.", cause, remedy)
	c.failureCount++
	_ = retry.Wait(ctx, c.failureBackOff)
}

func (c *tableCommitter) attemptCommit(ctx context.Context, batches []*pendingBatch) (err error) {
	// Thousands of tables can wait for commitSlots. They must not hold the lock of head, which maintenance needs.
	c.sink.commitSlots <- struct{}{}
	defer func() { <-c.sink.commitSlots }()
	c.head.Lock()
	defer c.head.Unlock()
	defer func() { err = c.head.ClassifyMissingFile(err) }()
	if c.conflictCount+c.failureCount > 0 {
		c.head.InvalidateVersion()
	}
	start := time.Now()
	version, _, err := c.dropReplayedRows(ctx, batches)
	if err != nil {
		return err
	}
	var stats commitStats
	if partitions := partitionRows(batches); len(partitions) > 0 {
		if stats, err = c.writeCommit(ctx, version, batches, partitions); err != nil {
			return err
		}
		version, _ = c.head.GetVersion(false) // The commit cached this version, so the call cannot fail.
		c.sink.scheduler.NotifyCommit(c.tableName)
	}
	if version, err = c.resolveRowLoss(ctx, version, batches); err != nil {
		return c.wrapCommitError(err)
	}
	c.publishVersion(version)
	if c.sink.Metrics != nil {
		c.sink.Metrics.RecordCommit(c.tableName.String(), stats.rowCount, stats.byteCount,
			stats.demotedCount, stats.siblingCount, time.Since(start))
	}
	return nil
}

// publishVersion passes version to the materializer, and updates the version hint through which other engines read the
// table. A failure is only logged, because the rows are already durable and the next commit retries.
func (c *tableCommitter) publishVersion(version *warehouse.Version) {
	if c.sink.materializers != nil {
		c.sink.materializers.NotifyCommit(version)
	}
	updateHint := version.WriteVersionHint
	if version.Sequence() == c.publishedSequence { // Every row was a replay, so the cached version can be outdated.
		updateHint = version.RepairVersionHint
	}
	c.publishedSequence = version.Sequence()
	if err := updateHint(); err != nil {
		c.sink.Log.Warnf("Other engines may read an earlier state or schema of %s: %v.", c.tableName, err)
	}
}

// commitStats holds the metrics of one commit.
type commitStats struct {
	rowCount, byteCount        int64
	demotedCount, siblingCount int
}

func (c *tableCommitter) writeCommit(
	ctx context.Context, version *warehouse.Version, batches []*pendingBatch, partitions []extentRows,
) (stats commitStats, err error) {
	encoded, err := c.encodeRows(version, batches, partitions)
	if err != nil {
		return stats, err
	}
	update := encoded.update
	nextSchema := update.schema
	for field, kinds := range encoded.dynamicKinds {
		field.DynamicKinds |= kinds
	}
	commit := encoded.commit
	if disabledRetention := c.sink.Policy.GetDisabledRetention(version.Table); disabledRetention > 0 {
		c.sink.Log.Warnf("Table %s had a history_retention of %s, and this pipeline has none. The table is not purged "+
			"until a pipeline that sets history_retention writes to it.", c.tableName, disabledRetention)
	}
	c.sink.Policy.WriteProperties(commit)
	c.recordCurrentTableVersion(version, commit)
	if slices.ContainsFunc(batches, (*pendingBatch).hasRelayedDeletes) {
		maintenance.RecordRelayedDeletes(commit)
	}
	commit.HighWaterMarks = getHighWaterMarks(batches)
	commit.ValueCounts = update.update.Counts
	commit.PrepareRetry = func(cause error) (*warehouse.Table, error) { return c.prepareRetry(ctx, batches, cause) }
	if err := c.head.CommitAppend(ctx, commit, nextSchema); err != nil {
		return stats, c.wrapCommitError(err)
	}
	for i, extentInfo := range encoded.extents {
		c.deduplicator.addExtent(extentInfo, partitions[i].collectRowIDs())
		stats.rowCount += extentInfo.RowCount
		stats.byteCount += extentInfo.Size
	}
	update.update.Finish(int(stats.rowCount))
	update.logChanges(c.sink.Log, c.tableName)
	stats.siblingCount = update.update.NewSiblingCount
	stats.demotedCount = countDemotedFields(nextSchema) - update.initialDemotedCount
	return stats, nil
}

func (c *tableCommitter) wrapCommitError(err error) error {
	return fatal.PrefixCause("cannot commit to table "+c.tableName.String(), err)
}

// dropReplayedRows removes from batches the rows that the table contains or has purged.
func (c *tableCommitter) dropReplayedRows(
	ctx context.Context, batches []*pendingBatch,
) (version *warehouse.Version, hasDroppedRows bool, err error) {
	if version, err = c.head.GetVersion(true); err != nil {
		return nil, false, err
	}
	if version, err = c.checkRowLoss(ctx, version, batches); err != nil {
		return nil, false, err
	}
	initialRowCount := countRows(batches)
	if err = c.deduplicator.dropDuplicates(version, batches); err == nil {
		err = c.dropPurgedRows(version, batches)
	}
	if err != nil && !fatal.IsFatal(err) {
		err = fmt.Errorf("cannot check table %s for replayed rows: %w", c.tableName, err)
	}
	return version, countRows(batches) < initialRowCount, err
}

// prepareRetry reloads the table, so that a failed commit can be retried with the same extents. If the extents were
// encoded again after each conflict, a writer of small commits would starve a writer of large commits.
func (c *tableCommitter) prepareRetry(
	ctx context.Context, batches []*pendingBatch, cause error,
) (*warehouse.Table, error) {
	for {
		cause = c.head.ClassifyMissingFile(cause)
		if fatal.IsFatal(cause) || ctx.Err() != nil {
			return nil, cause
		}
		<-c.sink.commitSlots // Release the slot during the backoff, so that this table does not block other tables.
		c.backOff(ctx, c.wrapCommitError(cause))
		c.sink.commitSlots <- struct{}{}
		c.head.InvalidateVersion()
		if !errors.Is(cause, warehouse.ErrConflict) {
			c.head.ClearManifestCache()
		}
		version, hasDroppedRows, err := c.dropReplayedRows(ctx, batches)
		if hasDroppedRows {
			return version.Table, errRowsAlreadyCommitted
		}
		if err == nil {
			return version.Table, nil
		}
		cause = err
	}
}
