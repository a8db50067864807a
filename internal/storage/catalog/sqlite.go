package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// FileName is the SQLite catalog in the root of a warehouse that configures no other catalog.
const FileName = "catalog.db"

const (
	busyTimeout = 30 * time.Second

	exclusiveLockingOption = "&_pragma=locking_mode(EXCLUSIVE)"
)

func (o Options) getSQLitePath() string {
	if path, ok := strings.CutPrefix(o.Address, "sqlite:"); ok {
		return path
	}
	return filepath.Join(o.Directory, FileName)
}

// openSQLite may return a database together with an error. The caller closes it in either case.
func openSQLite(ctx context.Context, path string, createIfMissing bool) (db *sql.DB, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	dataSourceName := fmt.Sprintf("%s?_pragma=busy_timeout(%d)&_pragma=synchronous(FULL)",
		objectstore.FormatFileURL(path), busyTimeout.Milliseconds())
	if createIfMissing {
		// A deferred transaction fails without waiting if it cannot upgrade to the write lock.
		dataSourceName += "&_txlock=immediate"
		err = objectstore.MakeDurableDirectory(filepath.Dir(path))
	} else if _, err = os.Stat(path); err != nil {
		err = fmt.Errorf("%w; check the path, or run a pipeline first", err)
	}
	if err != nil {
		return nil, err
	}
	db, formatVersion, err := connectSQLite(ctx, dataSourceName)
	if !createIfMissing && objectstore.IsDiskFull(err) {
		// With an exclusive lock, SQLite keeps the index of the write-ahead log in memory instead of in a new file.
		// Closing the connection after each statement releases that lock.
		_ = db.Close()
		if db, formatVersion, err = connectSQLite(ctx, dataSourceName+exclusiveLockingOption); err == nil {
			db.SetMaxIdleConns(0)
		}
	}
	switch {
	case err != nil || !createIfMissing:
		return db, err
	case formatVersion == 0:
		err = initializeSQLite(ctx, db)
	default:
		// A process that was killed between writing a commit and syncing it leaves a commit that is visible but not
		// durable. A power failure would lose it after the replay of its rows was acknowledged.
		err = objectstore.IgnoreNotExist(objectstore.SyncPath(path + "-wal"))
	}
	return db, errors.Join(err, objectstore.SyncPath(filepath.Dir(path)))
}

// openReadOnlySQLite returns a connection that never writes to the database file or its write-ahead log.
func openReadOnlySQLite(ctx context.Context, path string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	db, _, err := connectSQLite(ctx, fmt.Sprintf("%s?mode=ro&_pragma=busy_timeout(%d)",
		objectstore.FormatFileURL(path), busyTimeout.Milliseconds()))
	return db, err
}

func connectSQLite(ctx context.Context, dataSourceName string) (db *sql.DB, formatVersion int, err error) {
	if db, err = sql.Open("sqlite", dataSourceName); err != nil {
		return nil, 0, err
	}
	db.SetMaxOpenConns(1) // Waiting for the connection pool is faster than SQLite's polling for its lock.
	if err = db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&formatVersion); err != nil {
		return db, 0, err
	}
	return db, formatVersion, kvstore.CheckFormatVersion(formatVersion)
}

func initializeSQLite(ctx context.Context, db *sql.DB) error {
	if err := enableWriteAheadLog(ctx, db); err != nil {
		return err
	}
	if err := createCatalogTables(ctx, db, sqlcatalog.SQLite); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx,
		fmt.Sprintf("%s; PRAGMA user_version = %d", kvstore.FormatCreateTable("BLOB"), kvstore.FormatVersion))
	return err
}

// enableWriteAheadLog lets readers and the writer run concurrently. It retries SQLITE_BUSY, because SQLite does not
// apply busy_timeout to a change of the journal mode.
func enableWriteAheadLog(ctx context.Context, db *sql.DB) error {
	for backOff := retry.NewConflictBackOff(); ; {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		sqliteErr, isSQLiteErr := errors.AsType[*sqlite.Error](err)
		if !isSQLiteErr || sqliteErr.Code() != sqlitelib.SQLITE_BUSY || retry.Wait(ctx, backOff) != nil {
			return err
		}
	}
}

func vacuumSQLite(ctx context.Context, db *sql.DB) error {
	if _, err := db.ExecContext(ctx, "VACUUM"); err != nil {
		return err
	}
	var busyFlag, logFrameCount, checkpointedFrameCount int
	err := db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").
		Scan(&busyFlag, &logFrameCount, &checkpointedFrameCount)
	if err == nil && busyFlag != 0 {
		err = errors.New("another process is using the catalog's write-ahead log: " +
			"stop that process, and run this command again")
	}
	return err
}
