package writer

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// CheckTable loads a table as a commit does, and returns its RowLoss or the error with which the commit would fail.
// It changes nothing, and accepts a table that does not exist.
func CheckTable(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) (warehouse.RowLoss, error) {
	head := store.NewHead(ctx, name)
	version, err := head.ReloadVersion()
	if errors.Is(head.ClassifyMissingFile(err), fs.ErrNotExist) { // A purge may have superseded that version.
		version, err = head.ReloadVersion()
	}
	if errors.Is(err, warehouse.ErrNoTable) {
		return warehouse.RowLoss{}, nil
	}
	if err != nil {
		return warehouse.RowLoss{}, head.ClassifyMissingFile(err)
	}
	tableSchema, err := version.StoredSchema()
	if err != nil {
		return version.RowLoss, err
	}
	_, err = version.ResolveColumns(tableSchema)
	return version.RowLoss, err
}

// checkRowLoss rejects batches that would extend an incomplete history, unless the input is sending a new snapshot
// of the affected namespace. It may record the row loss in the table, and returns the version on which to commit.
func (c *tableCommitter) checkRowLoss(
	ctx context.Context, version *warehouse.Version, batches []*pendingBatch,
) (*warehouse.Version, error) {
	if !c.hasLoadedTable {
		c.hasLoadedTable = true
		c.rowLossSequence = version.RowLoss.Sequence
	}
	// A snapshot that was running when the rows were lost is incomplete too.
	if version.RowLoss.Sequence != c.rowLossSequence && len(version.RowLoss.Namespaces) > 0 {
		return nil, warehouse.NewRowLossError(c.tableName)
	}
	for _, batch := range batches {
		if slices.Contains(version.RowLoss.Namespaces, batch.Namespace) && !c.isRecovering(batch, version.RowLoss) {
			return nil, warehouse.NewRowLossError(c.tableName)
		}
	}
	if !version.RowLoss.IsUnrecorded {
		return version, nil
	}
	c.sink.Log.Warnf("Another program rolled back table %s or deleted rows from it. A new snapshot restores current "+
		"state, but not the removed history.", c.tableName)
	return c.head.RecordRowLoss(ctx, version.RowLoss.Sequence, nil)
}

// isRecovering reports whether batch belongs to a snapshot that restores its namespace, or is concurrent with a
// snapshot.
func (c *tableCommitter) isRecovering(batch *pendingBatch, loss warehouse.RowLoss) bool {
	if batch.snapshotLSN != "" {
		return c.restoresRows(batch, batch.snapshotLSN, loss)
	}
	return c.restoresRows(batch, batch.truncateLSN, loss) ||
		(c.sink.IsSnapshotRunning != nil && c.sink.IsSnapshotRunning(batch.Namespace))
}

// restoresRows reports whether the snapshot or the drop that has lsn supersedes or resends every lost row of the
// batch's namespace.
func (c *tableCommitter) restoresRows(batch *pendingBatch, lsn string, loss warehouse.RowLoss) bool {
	lostMark := loss.HighWaterMarks[batch.Namespace]
	sentMark := warehouse.NewHighWaterMark(lsn)
	if sentMark.Snapshot == "" {
		return sentMark.Stream != "" && sentMark.Stream >= lostMark.Stream && sentMark.Stream > lostMark.Snapshot
	}
	// mongo_cdc streams from its snapshot's position, so only a resumed snapshot can lack rows.
	if batch.IsCheckpointed {
		return sentMark.Snapshot != lostMark.Snapshot
	}
	position, _, _ := strings.Cut(sentMark.Snapshot, "-")
	// The position of a dump precedes the writes at its cluster time. A resume token follows its own event.
	isDump := strings.HasPrefix(lsn, sentMark.Snapshot)
	if position < lostMark.Stream || (isDump && position == lostMark.Stream) {
		return false
	}
	// mongo_dump sends all rows on each run, whereas a Kafka consumer can resume within a snapshot.
	isCompleteReload := isDump && sentMark.Snapshot == lostMark.Snapshot &&
		c.sink.ReadsDump != nil && c.sink.ReadsDump()
	return sentMark.Snapshot > lostMark.Snapshot || isCompleteReload
}

// getHighWaterMarks returns the upper bounds of the LSNs in batches, by namespace.
func getHighWaterMarks(batches []*pendingBatch) map[string]warehouse.HighWaterMark {
	highWaterMarks := map[string]warehouse.HighWaterMark{}
	for _, batch := range batches {
		for _, lsn := range []string{batch.streamLSN, batch.snapshotLSN} {
			highWaterMarks[batch.Namespace] = highWaterMarks[batch.Namespace].Merge(warehouse.NewHighWaterMark(lsn))
		}
	}
	return highWaterMarks
}

// resolveRowLoss removes a namespace from the table's RowLoss if batches, which are committed, have a truncate record
// that restores its rows. No row with a lower LSN than a truncate record affects current state.
func (c *tableCommitter) resolveRowLoss(
	ctx context.Context, version *warehouse.Version, batches []*pendingBatch,
) (*warehouse.Version, error) {
	var resolvedNamespaces []string
	for _, batch := range batches {
		if slices.Contains(version.RowLoss.Namespaces, batch.Namespace) &&
			c.restoresRows(batch, batch.truncateLSN, version.RowLoss) {
			resolvedNamespaces = append(resolvedNamespaces, batch.Namespace)
		}
	}
	if len(resolvedNamespaces) == 0 {
		return version, nil
	}
	return c.head.RecordRowLoss(ctx, c.rowLossSequence, resolvedNamespaces)
}
