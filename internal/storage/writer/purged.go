package writer

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// dropPurgedRows removes from batches the rows that a purge removed from the table, or would have removed.
func (c *tableCommitter) dropPurgedRows(version *warehouse.Version, batches []*pendingBatch) error {
	purgeState, err := maintenance.ReadPurgeState(version.Table)
	if err != nil || purgeState.IsEmpty() {
		return err
	}
	readsDump := c.sink.ReadsDump != nil && c.sink.ReadsDump() // A broker can combine mongo_dump with mongo_cdc.
	isFromSource := func(batch *pendingBatch) bool { return batch.IsCheckpointed && !readsDump }
	var incomingRows []*maintenance.IncomingRow
	for _, batch := range batches {
		for row := range batch.Changes.All() {
			if purgeState.MayHavePurged(row.LSN, isFromSource(batch)) {
				incomingRows = append(incomingRows, &maintenance.IncomingRow{
					Namespace: batch.Namespace, Change: *row, IsFromSource: isFromSource(batch),
				})
			}
		}
	}
	counts, err := purgeState.MarkRowsToDrop(version, incomingRows)
	if err != nil || len(incomingRows) == 0 {
		return err
	}
	if counts.BelowWatermarkRowCount > 0 {
		c.sink.Log.Warnf("Table %s has purged the deletes that followed %d of the incoming changes. "+
			"Those changes precede its purge watermark, and were dropped.",
			c.tableName, counts.BelowWatermarkRowCount)
	}
	if counts.RemovedFromArchiveRowCount > 0 {
		c.sink.Log.Warnf("Table %s superseded %d of the incoming changes before its reset. Its archived history has "+
			"had a purge or an erasure, so those changes were dropped.",
			c.tableName, counts.RemovedFromArchiveRowCount)
	}
	for _, batch := range batches {
		batch.filterRows(func(i int) bool {
			if !purgeState.MayHavePurged(batch.Changes.LSN(i), isFromSource(batch)) {
				return true
			}
			shouldDrop := incomingRows[0].ShouldDrop
			incomingRows = incomingRows[1:]
			return !shouldDrop
		})
	}
	return nil
}

// hasRelayedDeletes reports whether the batch has tombstones that no mongo_cdc checkpoint covers.
func (p *pendingBatch) hasRelayedDeletes() bool {
	return !p.IsCheckpointed && p.Changes.ContainsOp(func(op change.Op) bool { return op == change.Delete })
}
