//go:build cgo

package query

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// timedChange is a change of the document id to the value n. Its times are in Unix seconds.
type timedChange struct {
	op                      change.Op
	lsn                     string
	id, n                   int
	eventTime, observedTime int64
}

func (f *tableFixture) commitTimedChanges(rows ...timedChange) {
	f.Helper()
	changes := make([]testChange, len(rows))
	for i, row := range rows {
		changes[i] = newOrderChange(row.op, row.lsn, fmt.Sprintf(`{"_id": %d, "n": %d}`, row.id, row.n))
	}
	f.commitChangesWith(changes, func(i int, row *change.Change) {
		row.EventTimeMillis = rows[i].eventTime * 1000
		row.ObservedTimeMillis = rows[i].observedTime * 1000
	})
}

func (f *tableFixture) queryAsOf(statement string, unixSeconds int64, includeDeleted bool) ([]string, string) {
	f.Helper()
	options := viewOptions{asOf: new(time.Unix(unixSeconds, 0)), includeDeleted: includeDeleted}
	views := f.createViewSet(statement, options)
	return f.requireRows(statement), strings.Join(views.warnings, "\n")
}

// generateTimedChanges returns writes, drops and snapshots, in LSN order. A lookup or a scan is up to 4 seconds late.
func generateTimedChanges(random *rand.Rand) (rows []timedChange) {
	for eventTime := int64(1); eventTime <= 30; eventTime++ {
		lsn := fmt.Sprintf("82%08X", eventTime)
		row := timedChange{change.Insert, lsn, random.IntN(5), len(rows), eventTime, eventTime}
		switch random.IntN(12) {
		case 0:
			row.op = change.Truncate
		case 1:
			row.op = change.Truncate
			row.lsn = change.FormatSnapshotLSN(lsn, eventTime)
			rowLSN := string(change.FormatSnapshotRowLSN(row.lsn, 0, 0))
			for id := range random.IntN(5) {
				row.observedTime += random.Int64N(2)
				rows = append(rows, timedChange{change.Insert, rowLSN, id, len(rows), eventTime, row.observedTime})
			}
		case 2, 3:
			row.op = change.Delete
		case 4, 5, 6, 7, 8:
			row.op = change.Update
			row.observedTime += random.Int64N(5)
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b timedChange) int { return strings.Compare(a.lsn, b.lsn) })
	return rows
}

// replayKnownChanges returns the documents after the changes that were observed by unixSeconds, and their number.
func replayKnownChanges(rows []timedChange, unixSeconds int64) (documents []string, changeCount int) {
	valuesByID := map[int]int{}
	for _, row := range rows {
		if row.observedTime > unixSeconds {
			continue
		}
		changeCount++
		switch row.op {
		case change.Truncate:
			clear(valuesByID)
		case change.Delete:
			delete(valuesByID, row.id)
		default:
			valuesByID[row.id] = row.n
		}
	}
	for id, n := range valuesByID {
		documents = append(documents, fmt.Sprint(id, " ", n))
	}
	slices.Sort(documents)
	return documents, changeCount
}

func TestAsOfEqualsReplayOfKnownChanges(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			fixture := newTableFixture(t)
			rows := generateTimedChanges(random)
			arrivals := slices.Clone(rows)
			random.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
			for commit := range slices.Chunk(arrivals, 9) {
				fixture.commitTimedChanges(commit...)
			}
			fixture.materializeHistory(2)
			for unixSeconds := random.Int64N(4); unixSeconds < 38; unixSeconds += 1 + random.Int64N(8) {
				expected, changeCount := replayKnownChanges(rows, unixSeconds)
				actual, _ := fixture.queryAsOf("SELECT _id, n FROM shop.orders", unixSeconds, false)
				require.Equal(t, expected, actual, "as of %d", unixSeconds)
				const liveRowsQuery = "SELECT _id, n FROM shop.orders WHERE NOT _kyma_deleted"
				actual, _ = fixture.queryAsOf(liveRowsQuery, unixSeconds, true)
				require.Equal(t, expected, actual, "with deleted documents, as of %d", unixSeconds)
				actual, _ = fixture.queryAsOf("SELECT count(*) FROM shop.orders__changes", unixSeconds, false)
				require.Equal(t, []string{fmt.Sprint(changeCount)}, actual, "the history as of %d", unixSeconds)
			}
		})
	}
}

func TestAsOfWarnsOfIncompleteState(t *testing.T) {
	snapshotLSN := change.FormatSnapshotLSN("8210", 1)
	rowLSN := string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0))
	fixture := newTableFixture(t)
	fixture.commitTimedChanges(
		timedChange{change.Insert, rowLSN, 1, 100, 10, 11},
		timedChange{change.Insert, rowLSN, 2, 200, 10, 13},
		timedChange{change.Truncate, snapshotLSN, 0, 0, 10, 13},
		timedChange{change.Delete, "8220", 2, 0, 20, 20},
		timedChange{change.Update, "8230", 1, 900, 30, 40})
	for _, testCase := range []struct {
		unixSeconds               int64
		expected, expectedWarning string
	}{
		{10, "", "the history starts later, at 1970-01-01T00:00:11Z"},
		{12, "1 100", "a snapshot was in progress"},
		{15, "1 100,2 200", "skipped versions of the documents that were deleted later"},
		{25, "1 100", ""},
		{35, "1 100", "read later, are left out: 1."},
		{40, "1 900", ""},
	} {
		actual, warnings := fixture.queryAsOf("SELECT _id, n FROM shop.orders", testCase.unixSeconds, false)
		assert.Equal(t, testCase.expected, strings.Join(actual, ","), "as of %d", testCase.unixSeconds)
		assert.Contains(t, warnings, testCase.expectedWarning)
		assert.Equal(t, testCase.expectedWarning == "", warnings == "", warnings)
	}
}

func TestAsOfRejectsRowsWithoutObservationTime(t *testing.T) {
	fixture := newTableFixture(t)
	fixture.commitTimedChanges(timedChange{change.Update, "8210", 1, 100, 10, 0})
	const statement = "SELECT _id, n FROM shop.orders"
	views := &viewSet{conn: fixture.conn, warehouse: fixture.tableWriter.Warehouse}
	views.asOf = new(time.Unix(20, 0))
	require.ErrorContains(t, views.createViews(t.Context(), statement), "have no _kyma_observed_at")
	actual, _ := fixture.queryAsOf(statement, 5, false)
	assert.Empty(t, actual)
	actual, _ = fixture.queryAsOf(statement, time.Now().Unix()+1, false)
	assert.Equal(t, []string{"1 100"}, actual)
}

// newResetFixture returns a table that has just been reset, and the time of that reset in Unix seconds. Its archived
// history has the document 1, and the document 2 of shop.returns if isShared is true.
func newResetFixture(t *testing.T, isShared bool) (_ *tableFixture, resetTime int64) {
	fixture := newTableFixture(t)
	fixture.commitSnapshot("shop.orders", 1, 10)
	if isShared {
		fixture.commitSnapshot("shop.returns", 2, 10)
	}
	store := fixture.tableWriter.Warehouse
	fixture.tableWriter.Close()
	require.NoError(t, store.ResetTable(t.Context(), fixture.tableName))
	fixture.startWriter(store)
	return fixture, time.Now().Unix()
}

// commitSnapshot commits a complete snapshot of namespace at unixSeconds. Its only document has id.
func (f *tableFixture) commitSnapshot(namespace string, id int, unixSeconds int64) {
	f.Helper()
	snapshotLSN := change.FormatSnapshotLSN(fmt.Sprintf("82%08X00000001", unixSeconds), 1)
	rowLSN := string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0))
	f.commitChangesWith([]testChange{
		{namespace, change.Insert, rowLSN, fmt.Sprintf(`{"_id": %d}`, id)},
		{namespace, change.Truncate, snapshotLSN, "{}"},
	}, func(_ int, row *change.Change) {
		row.EventTimeMillis = unixSeconds * 1000
		row.ObservedTimeMillis = row.EventTimeMillis
	})
}

func (f *tableFixture) listIDsAsOf(unixSeconds int64) []string {
	f.Helper()
	ids, _ := f.queryAsOf("SELECT _id FROM shop.orders", unixSeconds, false)
	return ids
}

func TestAsOfAfterResetWithoutSnapshot(t *testing.T) {
	fixture, resetTime := newResetFixture(t, false)
	fixture.commitTimedChanges(timedChange{change.Insert, "8201", 3, 0, resetTime + 20, resetTime + 20})
	assert.Equal(t, []string{"1"}, fixture.listIDsAsOf(resetTime+30))

	fixture.finishReset(resetTime + 30)
	assert.Equal(t, []string{"1"}, fixture.listIDsAsOf(resetTime+10))
	assert.Equal(t, []string{"1"}, fixture.listIDsAsOf(resetTime+29))
	assert.Equal(t, []string{"3"}, fixture.listIDsAsOf(resetTime+30))

	fixture.finishReset(resetTime + 40)
	fixture.commitSnapshot("shop.orders", 4, resetTime+50)
	assert.Equal(t, []string{"1"}, fixture.listIDsAsOf(resetTime+29))
	assert.Equal(t, []string{"3"}, fixture.listIDsAsOf(resetTime+30))
	assert.Equal(t, []string{"4"}, fixture.listIDsAsOf(resetTime+50))

	store := fixture.tableWriter.Warehouse
	archives, err := store.ListArchivedTables(t.Context(), fixture.tableName)
	require.NoError(t, err)
	require.NoError(t, store.Catalog().DropTable(t.Context(), archives[0].Name.Identifier()))
	_, warnings := fixture.queryAsOf("SELECT _id FROM shop.orders", resetTime+29, false)
	assert.Contains(t, warnings, "its reset was incomplete")
}

func TestAsOfAfterResetWithoutFinishTime(t *testing.T) {
	fixture, resetTime := newResetFixture(t, false)
	fixture.commitTimedChanges(timedChange{change.Insert, "8299", 3, 0, resetTime + 20, resetTime + 20})
	fixture.finishReset(0)
	assert.Equal(t, []string{"1"}, fixture.listIDsAsOf(resetTime+10))
	assert.Equal(t, []string{"3"}, fixture.listIDsAsOf(resetTime+30))
}

// finishReset does what resync --finish-reset does at unixSeconds. If that is 0, the schema has no finish time.
func (f *tableFixture) finishReset(unixSeconds int64) {
	head := f.tableWriter.Warehouse.NewHead(f.Context(), f.tableName)
	_, _, err := head.CommitSchema(f.Context(), func(tableSchema *schema.Schema, _ schema.Counts) bool {
		return tableSchema.FinishReset(time.Unix(unixSeconds, 0))
	})
	require.NoError(f, err)
}

func TestAsOfAfterResetNeedsSnapshotOfEachCollection(t *testing.T) {
	fixture, resetTime := newResetFixture(t, true)
	fixture.commitSnapshot("shop.orders", 3, resetTime+10)
	fixture.commitSnapshot("shop.returns", 4, resetTime+30)
	assert.Equal(t, []string{"1", "2"}, fixture.listIDsAsOf(resetTime+20))
	assert.Equal(t, []string{"3", "4"}, fixture.listIDsAsOf(resetTime+30))
}

func TestAsOfRejectsPurgedTimeAfterReset(t *testing.T) {
	fixture, resetTime := newResetFixture(t, false)
	// A purge leaves only the latest snapshot.
	fixture.commitSnapshot("shop.orders", 3, resetTime+30)
	history := fixture.loadTable()
	historySchema, err := history.StoredSchema()
	require.NoError(t, err)
	commit, err := history.BeginAppend(historySchema)
	require.NoError(t, err)
	commit.RecordRemovals(warehouse.Removals{PurgedUntil: time.Unix(resetTime+40, 0)})
	_, err = commit.Finish(t.Context(), historySchema, map[string]string{})
	require.NoError(t, err)

	views := &viewSet{conn: fixture.conn, warehouse: fixture.tableWriter.Warehouse}
	views.asOf = new(time.Unix(resetTime+20, 0))
	require.ErrorContains(t, views.createViews(t.Context(), "FROM shop.orders"), "was purged up to")
	assert.Equal(t, []string{"1"}, fixture.listIDsAsOf(resetTime-10))
}
