// Package sqlbatch implements group commit for SQLite: the statements that wait for its single connection share one
// transaction, and therefore one sync of the write-ahead log.
package sqlbatch

import (
	"context"
	"database/sql"
	"slices"
	"sync"
	"sync/atomic"
)

// DB is a database whose statements are prepared once, and whose concurrent writes are committed together. It is safe
// for concurrent use.
//
// No statement waits for others to arrive, and each returns only after its transaction is committed. A database with
// several connections is used directly, because PostgreSQL has group commit and its driver caches statements.
type DB struct {
	*sql.DB
	hasSingleConnection bool
	// statements maps the text of a statement to its *sql.Stmt. Closing the database closes them.
	statements sync.Map
	// leaderSlot is held by the caller that commits the next group.
	leaderSlot chan struct{}

	mu            sync.Mutex
	pendingWrites []*write
}

// write is a call of ExecContext.
type write struct {
	ctx       context.Context
	statement *sql.Stmt
	args      []any
	// done is closed after result and err are set.
	done   chan struct{}
	result sql.Result
	err    error
}

// New wraps db, whose maximum number of connections must be set.
func New(db *sql.DB) *DB {
	return &DB{
		DB: db, hasSingleConnection: db != nil && db.Stats().MaxOpenConnections == 1,
		leaderSlot: make(chan struct{}, 1),
	}
}

func (d *DB) prepareStatement(ctx context.Context, query string) (*sql.Stmt, error) {
	if statement, ok := d.statements.Load(query); ok {
		return statement.(*sql.Stmt), nil
	}
	statement, err := d.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if cachedStatement, isCached := d.statements.LoadOrStore(query, statement); isCached {
		return cachedStatement.(*sql.Stmt), statement.Close() //nolint:sqlclosecheck // Only the duplicate is closed.
	}
	return statement, nil
}

// QueryRowContext is that of sql.DB, for a query that is one of a fixed set.
func (d *DB) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	if d.hasSingleConnection {
		//nolint:sqlclosecheck // The statement is cached until the database is closed.
		if statement, err := d.prepareStatement(ctx, query); err == nil {
			return statement.QueryRowContext(ctx, args...)
		}
	}
	return d.DB.QueryRowContext(ctx, query, args...) // Only sql.DB can return a Row that has an error.
}

// ExecContext is that of sql.DB, for a query that is one of a fixed set and is valid inside a transaction. The
// statements of a group run in the order of their calls.
func (d *DB) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if !d.hasSingleConnection {
		return d.DB.ExecContext(ctx, query, args...)
	}
	statement, err := d.prepareStatement(ctx, query)
	if err != nil {
		return nil, err
	}
	ownWrite := &write{ctx: ctx, statement: statement, args: args, done: make(chan struct{})}
	d.mu.Lock()
	d.pendingWrites = append(d.pendingWrites, ownWrite)
	d.mu.Unlock()
	select {
	case d.leaderSlot <- struct{}{}:
		err = d.leadGroup(ownWrite)
		<-d.leaderSlot
	case <-ownWrite.done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil && d.removePendingWrite(ownWrite) {
		return nil, err
	}
	<-ownWrite.done
	return ownWrite.result, ownWrite.err
}

// removePendingWrite returns false if a group has taken canceledWrite.
func (d *DB) removePendingWrite(canceledWrite *write) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	index := slices.Index(d.pendingWrites, canceledWrite)
	if index >= 0 {
		d.pendingWrites = slices.Delete(d.pendingWrites, index, index+1)
	}
	return index >= 0
}

// leadGroup completes all pending writes, unless ownWrite is complete. If it returns an error, they remain pending.
func (d *DB) leadGroup(ownWrite *write) error {
	select {
	case <-ownWrite.done:
		return nil
	default:
	}
	conn, err := d.Conn(ownWrite.ctx)
	if err != nil {
		return err
	}
	d.mu.Lock()
	group := d.pendingWrites
	d.pendingWrites = nil
	d.mu.Unlock()
	isShared := len(group) > 1 && commitGroup(conn, group)
	_ = conn.Close()
	for _, member := range group {
		if !isShared {
			member.result, member.err = member.statement.ExecContext(member.ctx, member.args...)
		}
		close(member.done)
	}
	return nil
}

// commitGroup runs group in one transaction, and sets the outcome of each member. If a statement fails, it applies none
// and returns false, so that the error of one member does not fail the others. The transaction is canceled only when
// the contexts of all members are.
func commitGroup(conn *sql.Conn, group []*write) (hasOutcome bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var canceledCount atomic.Int64
	for _, member := range group {
		stop := context.AfterFunc(member.ctx, func() {
			if canceledCount.Add(1) == int64(len(group)) {
				cancel()
			}
		})
		defer stop()
	}
	txn, err := conn.BeginTx(ctx, nil)
	if err == nil {
		for _, member := range group {
			//nolint:sqlclosecheck // The transaction closes its statements.
			member.result, err = txn.StmtContext(ctx, member.statement).ExecContext(ctx, member.args...)
			if err != nil {
				_ = txn.Rollback() // SQLite has already rolled back after some errors.
				return false
			}
		}
		err = txn.Commit()
	}
	for _, member := range group {
		member.err = err
	}
	return true
}
