package writer

import (
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// trackFirstSnapshots records in tableSchema the first snapshots that begin or end in batches. It returns the
// namespaces whose snapshot has ended, but cannot replace the history from before a reset.
//
// The change stream catches up between the rounds of a snapshot, so a table can commit stream rows before the first
// rows of its snapshot. A snapshot is therefore a first one if it started before every row of version.
func (c *tableCommitter) trackFirstSnapshots(
	version *warehouse.Version, tableSchema *schema.Schema, batches []*pendingBatch,
) (outdatedNamespaces []string) {
	for _, batch := range batches {
		if batch.snapshotLSN == "" || slices.Contains(tableSchema.SampledNamespaces, batch.Namespace) {
			continue
		}
		position := change.GetSnapshotPosition(batch.snapshotLSN)
		hasEarlierRow := func(extent warehouse.Extent) bool { return extent.MinLSN < position }
		if tableSchema.IsSampled && slices.ContainsFunc(version.LiveExtents, hasEarlierRow) {
			tableSchema.EndFirstSnapshot(batch.Namespace)
		} else {
			tableSchema.BeginFirstSnapshot(batch.Namespace)
		}
	}
	for _, batch := range batches {
		switch {
		case batch.truncateLSN == "":
		case slices.Contains(tableSchema.AwaitedSnapshots, batch.Namespace) && !c.replacesPredecessor(version, batch):
			outdatedNamespaces = append(outdatedNamespaces, batch.Namespace)
		default:
			tableSchema.EndFirstSnapshot(batch.Namespace)
		}
	}
	// Kafka can deliver the truncate record before the rows, so a table without documents is not yet sampled.
	tableSchema.IsSampled = len(tableSchema.FirstSnapshots) == 0 && tableSchema.Flatten != nil
	return outdatedNamespaces
}

// replacesPredecessor reports whether the truncate record of batch ends a snapshot that has everything that the
// archived history has. A snapshot that was resumed or replayed after the reset does not.
func (c *tableCommitter) replacesPredecessor(version *warehouse.Version, batch *pendingBatch) bool {
	archivedRows := warehouse.RowLoss{HighWaterMarks: version.GetPredecessor().HighWaterMarks}
	return c.restoresRows(batch, batch.truncateLSN, archivedRows)
}
