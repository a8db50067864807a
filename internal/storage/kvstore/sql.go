package kvstore

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/sqlbatch"
)

// FormatCreateTable returns the statement that creates the state table. binaryType is the dialect's type for bytes.
func FormatCreateTable(binaryType string) string {
	return "CREATE TABLE IF NOT EXISTS kyma_state (key TEXT PRIMARY KEY, value " + binaryType +
		" NOT NULL, expires_ms BIGINT)"
}

// NewSQLStore returns a Store in the table kyma_state of db, which is a SQLite or PostgreSQL database.
func NewSQLStore(client *objectstore.Client, db *sql.DB) Store {
	return Store{client: client, backend: sqlBackend{db: sqlbatch.New(db)}}
}

type sqlBackend struct{ db *sqlbatch.DB }

func (b sqlBackend) getValue(ctx context.Context, key string) (value []byte, found bool, err error) {
	err = b.db.QueryRowContext(ctx,
		`SELECT value FROM kyma_state WHERE key = $1 AND (expires_ms IS NULL OR expires_ms > $2)`,
		key, time.Now().UnixMilli()).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, false, nil
	}
	return value, err == nil, err
}

func (b sqlBackend) putValue(
	ctx context.Context, key string, value []byte, expiresAtMillis *int64, overwrite bool,
) (bool, error) {
	if value == nil {
		value = []byte{} // The driver would bind nil as NULL.
	}
	result, err := b.db.ExecContext(ctx,
		`INSERT INTO kyma_state VALUES ($1, $2, $3) ON CONFLICT (key)
		 DO UPDATE SET value = excluded.value, expires_ms = excluded.expires_ms
		 WHERE $4 OR kyma_state.expires_ms <= $5`,
		key, value, expiresAtMillis, overwrite, time.Now().UnixMilli())
	if err != nil {
		return false, err
	}
	rowCount, err := result.RowsAffected()
	return rowCount > 0, err
}

func (b sqlBackend) listEntries(ctx context.Context, prefix string) (map[string][]byte, error) {
	return b.queryEntries(ctx,
		`SELECT key, value FROM kyma_state
		 WHERE substr(key, 1, length(CAST($1 AS TEXT))) = $1 AND (expires_ms IS NULL OR expires_ms > $2)`,
		prefix, time.Now().UnixMilli())
}

func (b sqlBackend) queryEntries(ctx context.Context, query string, args ...any) (map[string][]byte, error) {
	rows, err := b.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	entries := map[string][]byte{}
	for rows.Next() {
		var key string
		var value []byte
		if err := rows.Scan(&key, &value); err != nil {
			return nil, err
		}
		entries[key] = value
	}
	return entries, rows.Err()
}

func (b sqlBackend) deleteEntry(ctx context.Context, key string) error {
	_, err := b.db.ExecContext(ctx, `DELETE FROM kyma_state WHERE key = $1`, key)
	return err
}
