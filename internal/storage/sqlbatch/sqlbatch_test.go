package sqlbatch

import (
	"context"
	"database/sql"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"
)

const insertStatement = "INSERT INTO numbers VALUES ($1) ON CONFLICT DO NOTHING"

type testDB struct {
	*DB
	commitCount atomic.Int32
	// rejectsCommits makes each commit fail.
	rejectsCommits atomic.Bool
}

// openDB returns a database whose table accepts only positive numbers.
func openDB(t *testing.T) *testDB {
	rawDB, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, rawDB.Close()) })
	rawDB.SetMaxOpenConns(1)
	_, err = rawDB.ExecContext(t.Context(), "CREATE TABLE numbers (number INTEGER PRIMARY KEY CHECK (number > 0))")
	require.NoError(t, err)
	db := &testDB{DB: New(rawDB)}
	_, err = db.prepareStatement(t.Context(), insertStatement) //nolint:sqlclosecheck // db caches it.
	require.NoError(t, err)
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.Raw(func(driverConn any) error {
		driverConn.(sqlite.HookRegisterer).RegisterCommitHook(func() int32 {
			db.commitCount.Add(1)
			if db.rejectsCommits.Load() {
				return 1
			}
			return 0
		})
		return nil
	}))
	return db
}

type outcome struct {
	rowCount int64
	err      error
}

// queueInserts occupies the connection, and starts an insert of each of numbers, in order. The returned function
// releases the connection, and returns the outcomes.
func (db *testDB) queueInserts(
	t *testing.T, getContext func(number int) context.Context, numbers ...int,
) func() []outcome {
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	outcomes := make([]outcome, len(numbers))
	var inserts sync.WaitGroup
	for i, number := range numbers {
		inserts.Go(func() {
			var result sql.Result
			result, outcomes[i].err = db.ExecContext(getContext(number), insertStatement, number)
			if outcomes[i].err == nil {
				outcomes[i].rowCount, outcomes[i].err = result.RowsAffected()
			}
		})
		db.waitForPendingCount(t, i+1)
	}
	return func() []outcome {
		require.NoError(t, conn.Close())
		inserts.Wait()
		return outcomes
	}
}

func (db *testDB) waitForPendingCount(t *testing.T, count int) {
	require.Eventually(t, func() bool {
		db.mu.Lock()
		defer db.mu.Unlock()
		return len(db.pendingWrites) == count
	}, time.Minute, time.Millisecond)
}

func (db *testDB) insertTogether(t *testing.T, numbers ...int) []outcome {
	return db.queueInserts(t, func(int) context.Context { return t.Context() }, numbers...)()
}

func (db *testDB) listNumbers(t *testing.T) (numbers string) {
	const query = "SELECT coalesce(group_concat(number ORDER BY number), '') FROM numbers"
	require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&numbers))
	return numbers
}

func TestWaitingWritesShareOneTransaction(t *testing.T) {
	db := openDB(t)
	outcomes := db.insertTogether(t, 1, 2, 1, 3)
	assert.Equal(t, []outcome{{rowCount: 1}, {rowCount: 1}, {rowCount: 0}, {rowCount: 1}}, outcomes)
	assert.EqualValues(t, 1, db.commitCount.Load())
	assert.Equal(t, "1,2,3", db.listNumbers(t))
}

func TestSingleWriteCommitsWithoutAnother(t *testing.T) {
	db := openDB(t)
	assert.Equal(t, []outcome{{rowCount: 1}}, db.insertTogether(t, 1))
	assert.EqualValues(t, 1, db.commitCount.Load())
}

func TestFailedStatementDoesNotFailOthers(t *testing.T) {
	db := openDB(t)
	outcomes := db.insertTogether(t, 1, -1, 2)
	require.ErrorContains(t, outcomes[1].err, "CHECK constraint failed")
	assert.Equal(t, outcome{rowCount: 1}, outcomes[0])
	assert.Equal(t, outcome{rowCount: 1}, outcomes[2])
	assert.Equal(t, "1,2", db.listNumbers(t))
}

func TestFailedCommitFailsEveryWrite(t *testing.T) {
	db := openDB(t)
	db.rejectsCommits.Store(true)
	for _, result := range db.insertTogether(t, 1, 2, 1) {
		require.Error(t, result.err)
	}
	db.rejectsCommits.Store(false)
	db.insertTogether(t, 3, 4)
	assert.Equal(t, "3,4", db.listNumbers(t))
}

func TestCanceledWriteLeavesTheGroup(t *testing.T) {
	for canceledIndex, expectedNumbers := range []string{"2,3", "1,3", "1,2"} {
		db := openDB(t)
		canceledCtx, cancel := context.WithCancel(t.Context())
		getContext := func(number int) context.Context {
			if number == canceledIndex+1 {
				return canceledCtx
			}
			return t.Context()
		}
		finishInserts := db.queueInserts(t, getContext, 1, 2, 3)
		cancel()
		db.waitForPendingCount(t, 2)
		require.ErrorIs(t, finishInserts()[canceledIndex].err, context.Canceled)
		assert.Equal(t, expectedNumbers, db.listNumbers(t))
		assert.EqualValues(t, 1, db.commitCount.Load())
	}
}
