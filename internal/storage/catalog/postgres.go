package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"time"

	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
)

const (
	maxPostgresConnections = 4
	sqlStateUndefinedTable = "42P01"
	// maxInitializeAttempts allows one failure for each of the four tables. Concurrent CREATE TABLE statements
	// conflict even with IF NOT EXISTS.
	maxInitializeAttempts = 5
)

// openPostgres may return a database together with an error. The caller closes it in either case.
func openPostgres(ctx context.Context, address string, createIfMissing bool) (*sql.DB, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(enableSynchronousCommit))
	db.SetMaxOpenConns(maxPostgresConnections)
	db.SetMaxIdleConns(maxPostgresConnections)
	db.SetConnMaxIdleTime(time.Minute)
	db.SetConnMaxLifetime(time.Minute) // After a failover, a connection may remain on a read-only standby.
	var formatVersion int
	err = db.QueryRowContext(ctx, "SELECT coalesce(max(version), 0) FROM kyma_format").Scan(&formatVersion)
	postgresErr, isPostgresErr := errors.AsType[*pgconn.PgError](err)
	switch {
	case err != nil && (!isPostgresErr || postgresErr.Code != sqlStateUndefinedTable):
		return db, fmt.Errorf("%w; check the catalog's address and login", err)
	case formatVersion > 0:
		return db, kvstore.CheckFormatVersion(formatVersion)
	case !createIfMissing:
		return db, fmt.Errorf("the catalog is empty (%w); check its address, or run a pipeline first", fs.ErrNotExist)
	}
	for range maxInitializeAttempts {
		if err = initializePostgres(ctx, db); err == nil {
			break
		}
	}
	return db, err
}

// enableSynchronousCommit changes only the value off. All other values flush the log before a commit returns, and
// some also wait for replicas.
func enableSynchronousCommit(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx,
		`SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
	return err
}

func initializePostgres(ctx context.Context, db *sql.DB) error {
	if err := createCatalogTables(ctx, db, sqlcatalog.Postgres); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, fmt.Sprintf(`%s;
		CREATE TABLE IF NOT EXISTS kyma_format (version INTEGER PRIMARY KEY);
		INSERT INTO kyma_format VALUES (%d) ON CONFLICT DO NOTHING`,
		kvstore.FormatCreateTable("BYTEA"), kvstore.FormatVersion))
	return err
}
