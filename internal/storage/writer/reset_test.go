package writer_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

func (f *sinkFixture) loadEffectiveUUID() string {
	_, effectiveHistory, err := f.Warehouse.LoadHistories(f.t.Context(), ordersTable)
	require.NoError(f.t, err)
	return effectiveHistory.GetUUID()
}

// A pipeline can replay any suffix of what it sent before a reset, and a reset can follow an incomplete one. Only a new
// snapshot replaces the first history.
func TestResetEndsOnlyWithNewSnapshot(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, seed))
			directory := t.TempDir()
			fixture := newSinkFixture(t, directory)
			writeRows := func(rows ...rowIdentity) {
				var batches []*writer.Batch
				for _, row := range rows {
					batch := newBatch(`{"n": 1}`, row)
					batch.IsCheckpointed = seed%2 == 0
					batches = append(batches, batch)
				}
				fixture.writeBatches(batches...)
			}
			oldLSN := change.FormatSnapshotLSN(formatToken(10), 1)
			sentRows := []rowIdentity{
				newSnapshotRow("a", oldLSN), newRow("c", formatToken(11)), newSnapshotRow("b", oldLSN),
				newTruncateRow(oldLSN), newRow("d", formatToken(12)),
			}
			committedCount := 1 + random.IntN(len(sentRows))
			writeRows(sentRows[:committedCount]...)
			oldUUID := fixture.loadEffectiveUUID()
			for range 1 + random.IntN(2) {
				fixture.Close()
				require.NoError(t, fixture.Warehouse.ResetTable(t.Context(), ordersTable))
				fixture = newSinkFixture(t, directory)
				writeRows(sentRows[random.IntN(min(committedCount+1, len(sentRows))):]...)
				assert.Equal(t, oldUUID, fixture.loadEffectiveUUID())
			}
			newLSN := change.FormatSnapshotLSN(formatToken(12), 2)
			writeRows(newSnapshotRow("a", newLSN))
			assert.Equal(t, oldUUID, fixture.loadEffectiveUUID())
			writeRows(newTruncateRow(newLSN))
			assert.Equal(t, fixture.loadTable().GetUUID(), fixture.loadEffectiveUUID())
		})
	}
}

func TestDroppedTableIsNotCreatedInDirectoryOfArchive(t *testing.T) {
	directory := t.TempDir()
	fixture := newSinkFixture(t, directory)
	fixture.writeBatches(newBatch(`{"n": 1}`, newRow("a", formatToken(1))))
	archiveDirectory := fixture.loadTable().GetMetadataLocation("")
	fixture.Close()
	require.NoError(t, fixture.Warehouse.ResetTable(t.Context(), ordersTable))
	require.NoError(t, fixture.Warehouse.Catalog().DropTable(t.Context(), ordersTable.Identifier()))
	_, _, err := fixture.Warehouse.LoadHistories(t.Context(), ordersTable)
	require.ErrorIs(t, err, warehouse.ErrNoTable)

	fixture = newSinkFixture(t, directory)
	fixture.writeBatches(newBatch(`{"n": 1}`, newRow("b", formatToken(2))))
	assert.NotEqual(t, archiveDirectory, fixture.loadTable().GetMetadataLocation(""))
	assert.Equal(t, fixture.loadTable().GetUUID(), fixture.loadEffectiveUUID())
}
