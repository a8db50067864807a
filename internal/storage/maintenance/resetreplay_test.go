package maintenance_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/fieldmask"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// newDump returns the rows and the truncate record of a dump that was taken at second. The key x has a secret value.
func newDump(second int, keys ...string) (changes []change.Change) {
	snapshotLSN := change.FormatSnapshotLSN(change.Position{Seconds: uint32(second)}.LSN(), 1)
	rowLSN := string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0))
	for _, key := range keys {
		document := `{"v":"retained"}`
		if key == "x" {
			document = `{"v":"zz-secret"}`
		}
		changes = append(changes, newUpsert(rowLSN, key, document))
	}
	return append(changes, newTruncateRecord(snapshotLSN))
}

// beginReset returns the name of the archived history. The next writes are not from mongo_cdc.
func (f *tableFixture) beginReset() warehouse.TableName {
	require.NoError(f.t, f.compactWarehouse.ResetTable(f.t.Context(), ordersTable))
	f.restartSink(maintenance.Policy{})
	f.isRelayed = true
	name, err := warehouse.ParseTableName(f.loadVersion().GetPredecessor().Name)
	require.NoError(f.t, err)
	return name
}

func (f *tableFixture) finishReset() {
	finish := func(tableSchema *schema.Schema, _ schema.Counts) bool { return tableSchema.FinishReset(time.Now()) }
	_, _, err := f.compactWarehouse.NewHead(f.t.Context(), ordersTable).CommitSchema(f.t.Context(), finish)
	require.NoError(f.t, err)
	f.restartSink(maintenance.Policy{})
}

func (f *tableFixture) dropTable(name warehouse.TableName) {
	require.NoError(f.t, f.compactWarehouse.Catalog().DropTable(f.t.Context(), name.Identifier()))
}

func TestOldDumpRestoresNoErasedRowAfterReset(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeChanges(newDump(1, "a", "x")...)
	fixture.writeChanges(newDump(3, "a")...)
	fixture.eraseKey("x")
	for range 2 { // The second reset archives a history that never had the current state.
		fixture.beginReset()
		fixture.writeChanges(newDump(1, "a", "x")...)
		require.Empty(t, fixture.findFiles("zz-secret"))
	}
	fixture.writeChanges(newDump(3, "a")...)
	assert.ElementsMatch(t, formatRowIDs(newDump(3, "a")...), fixture.readHistory())
}

func TestUnknownDumpFromBeforeErasedDeleteRestoresNothingAfterReset(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeChanges(append(newDump(1, "a", "x"), newTombstone(formatLSN(3, 0), "x"))...)
	fixture.lowWatermark = formatLSN(4, 0)
	fixture.eraseKey("x")
	archiveName := fixture.beginReset()
	err := fixture.tryWriteChanges(newDump(2, "a", "x")...)
	require.ErrorContains(t, err, "could restore erased documents")

	fixture.restartSink(maintenance.Policy{})
	fixture.writeChanges(newDump(5, "a")...)
	fixture.dropTable(archiveName)
	fixture.writeChanges(newDump(2, "a", "x")...)
	assert.Empty(t, fixture.findFiles("zz-secret"))
}

func TestReplayRestoresNoErasedFieldOfSupersededRowAfterReset(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	changes := []change.Change{
		newUpsert(formatLSN(1, 0), "a", `{"v":"zz-secret"}`), newUpsert(formatLSN(2, 0), "a", `{"n":1}`),
	}
	fixture.writeChanges(changes...)
	fixture.eraseWith(maintenance.EraseOptions{Paths: []fieldmask.Path{{"v"}}})
	fixture.beginReset()
	fixture.writeChanges(changes...)
	assert.ElementsMatch(t, formatRowIDs(changes[1]), fixture.readHistory())
}

func TestReplayAfterResetRetainsVersionsThatPurgeRetained(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	changes := []change.Change{
		newUpsert(formatLSN(1, 0), "a", `{"v":1}`), newUpsert(formatLSN(2, 0), "a", `{"v":2}`),
		newUpsert(formatLSN(3, 0), "b", `{"v":3}`), newUpsert(formatLSN(4, 0), "b", `{"v":4}`),
	}
	changes[1].EventTimeMillis = time.Now().UnixMilli()
	fixture.writeChanges(changes...)
	fixture.compactTable(maintenance.CompactOptions{Purge: true, Retention: time.Hour})
	fixture.beginReset()
	fixture.writeChanges(changes...)
	assert.ElementsMatch(t, formatRowIDs(changes[0], changes[1], changes[3]), fixture.readHistory())
}

func TestFinishedResetRejectsRowThatArchiveMayHaveLost(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	secretRow := newUpsert(formatLSN(1, 0), "x", `{"v":"zz-secret"}`)
	lateRow := newUpsert(formatLSN(1, 1), "b", `{"v":"retained"}`)
	fixture.writeChanges(secretRow, lateRow, newTombstone(formatLSN(2, 0), "x"))
	archiveName := fixture.beginReset()
	fixture.writeChanges(newUpsert(formatLSN(3, 0), "a", `{"v":"retained"}`))
	fixture.finishReset()
	_, err := fixture.tryErase(archiveName, maintenance.EraseOptions{Keys: newStringKeys("x")})
	require.NoError(t, err)
	fixture.writeChanges(lateRow)
	assert.True(t, fatal.HasReason(fixture.tryWriteChanges(secretRow), fatal.TableIncompatible))

	fixture.dropTable(archiveName)
	fixture.restartSink(maintenance.Policy{})
	fixture.writeChanges(lateRow, newUpsert(formatLSN(4, 0), "c", `{"v":"retained"}`))
	assert.True(t, fatal.HasReason(fixture.tryWriteChanges(secretRow), fatal.TableIncompatible))
	assert.Len(t, fixture.readHistory(), 3)
	assert.Empty(t, fixture.findFiles("zz-secret"))
}

func TestKafkaRecordIsNotSupersededByItsArchivedCopy(t *testing.T) {
	t.Parallel()
	newRecord := func(second uint32, offset int, key string) change.Change {
		return newUpsert(fmt.Sprintf("%s%016X%08X", change.Position{Seconds: second}.LSN(), offset, 7), key, `{"v":1}`)
	}
	fixture := newTableFixture(t)
	fixture.isRelayed = true
	fixture.writeChanges(newRecord(5, 0, "x"), newRecord(5, 1, "a"), newRecord(5, 2, "a"), newRecord(5, 3, "b"))
	fixture.eraseWith(maintenance.EraseOptions{Paths: []fieldmask.Path{{"v"}}})
	fixture.beginReset()
	// Retention has deleted offset 0, which had the greatest timestamp.
	changes := []change.Change{newRecord(2, 1, "a"), newRecord(2, 2, "a"), newRecord(3, 3, "b")}
	fixture.writeChanges(changes...)
	assert.ElementsMatch(t, formatRowIDs(changes[1:]...), fixture.readHistory())
}

// newChangesWithDeletedSecret returns an insert of the key a, and then the insert and the tombstone of the key x.
func newChangesWithDeletedSecret() []change.Change {
	return []change.Change{
		newUpsert(formatLSN(1, 0), "a", `{"v":"retained"}`), newUpsert(formatLSN(2, 0), "x", `{"v":"zz-secret"}`),
		newTombstone(formatLSN(3, 0), "x"),
	}
}

func TestReplayIsComparedWithEarlierArchiveThatHasLaterRows(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.isRelayed = true
	changes := newChangesWithDeletedSecret()
	fixture.writeChanges(changes...)
	fixture.eraseKey("x")
	fixture.beginReset()
	fixture.writeChanges(changes[0])
	fixture.finishReset()
	fixture.beginReset()
	fixture.writeChanges(changes...)
	assert.ElementsMatch(t, formatRowIDs(changes[0], changes[2]), fixture.readHistory())
}

func TestReplayIsComparedWithIncompleteArchive(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	changes := newChangesWithDeletedSecret()
	fixture.writeChanges(changes[0])
	fixture.beginReset()
	fixture.writeChanges(changes...)
	fixture.beginReset()
	fixture.writeChanges(changes[0])
	fixture.finishReset()
	archiveName, err := warehouse.ParseTableName(fixture.loadVersion().GetPredecessor().IncompleteName)
	require.NoError(t, err)
	_, err = fixture.tryErase(archiveName, maintenance.EraseOptions{Keys: newStringKeys("x")})
	require.NoError(t, err)
	require.ErrorContains(t, fixture.tryWriteChanges(changes[1]), "could restore erased documents")
	assert.Empty(t, fixture.findFiles("zz-secret"))
}

func TestReplayReportsDamagedArchive(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeChanges(newDump(1, "a", "x")...)
	fixture.writeChanges(newDump(3, "a")...)
	fixture.eraseKey("x")
	archive, err := fixture.compactWarehouse.LoadTable(t.Context(), fixture.beginReset())
	require.NoError(t, err)
	extents, err := archive.ListExtents()
	require.NoError(t, err)
	require.NoError(t, archive.RemoveFile(extents[0].Location))
	require.ErrorContains(t, fixture.tryWriteChanges(newDump(1, "a", "x")...), archive.Name.String()+" is damaged")
}

func TestSnapshotOfSourceReplacesArchiveWithLaterRows(t *testing.T) {
	t.Parallel()
	fixture := newTableFixture(t)
	fixture.writeChanges(slices.Concat(newDump(4, "a"), newDump(5, "a"))...)
	fixture.purgeTable()
	fixture.beginReset()
	fixture.isRelayed = false
	fixture.writeChanges(newDump(3, "a")...)
	assert.ElementsMatch(t, formatRowIDs(newDump(3, "a")...), fixture.readHistory())
	assert.Empty(t, fixture.loadVersion().ListAwaitedSnapshots())
}

// Each round writes random changes, erases or purges, resets the table, and replays every change so far.
func TestReplayAfterResetMatchesModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			fixture := newCurrentFixture(t, 2)
			fixture.isRelayed = seed%2 == 0
			var allChanges []change.Change
			for range 2 {
				changes := slices.Concat(generateChanges(random, fixture), generateChanges(random, fixture),
					generateChanges(random, fixture), generateChanges(random, fixture))
				allChanges = append(allChanges, changes...)
				fixture.writePendingChanges(changes...)
				fixture.lowWatermark = formatLSN(fixture.lastSecond+1, 0)
				if random.IntN(2) == 0 {
					fixture.purgeTable()
				} else {
					fixture.eraseWith(maintenance.EraseOptions{Keys: newStringKeys("k0", "k1", "k2")})
				}
				retainedRowIDs := fixture.readHistory()
				fixture.beginReset()
				for batch := range slices.Chunk(allChanges, 1+len(allChanges)/3) {
					fixture.writePendingChanges(batch...)
				}
				fixture.finishReset()
				require.Subset(t, retainedRowIDs, fixture.readHistory())
				fixture.applyHistory()
				fixture.requireCurrentState(fixture.expectedState)
			}
		})
	}
}
