package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// selectHistoryPointersStatement selects the tables whose names end as those of a warehouse's histories do.
const selectHistoryPointersStatement = `SELECT metadata_location FROM iceberg_tables
	WHERE catalog_name = $1 AND table_name LIKE '%!_!_changes' ESCAPE '!' AND metadata_location IS NOT NULL`

// checkNotMoved returns a fatal.Error if the SQL catalog db has histories, and none of them is in root. It runs before
// the first write, because the state in db may be shared with the original warehouse. A query that fails is ignored,
// because the operation that needs the catalog reports that error.
func checkNotMoved(ctx context.Context, db *sql.DB, root string) error {
	rows, err := db.QueryContext(ctx, selectHistoryPointersStatement, Name)
	if err != nil {
		return nil //nolint:nilerr // See the comment of the function.
	}
	defer rows.Close()
	var location string
	for rows.Next() {
		if rows.Scan(&location) != nil || objectstore.IsTableInRoot(GetTableDirectory(location), root) {
			return nil //nolint:nilerr // See the comment of the function.
		}
	}
	if location == "" || rows.Err() != nil {
		return nil //nolint:nilerr // See the comment of the function.
	}
	originalRoot, _ := objectstore.SplitTableDirectory(GetTableDirectory(location))
	cause := fmt.Errorf("the tables of its catalog are in %s, outside this warehouse",
		strings.TrimPrefix(originalRoot, "file://"))
	return fatal.New(fatal.TableIncompatible, cause, MovedWarehouseRemedy)
}

// isHardLinked reports whether the file at path has another name, as it does after cp -al.
func isHardLinked(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink > 1
}

// openUnmovedSQLite is openSQLite for a catalog. A hard-linked file is first checked through a read-only connection,
// because even closing a writable one would apply the copy's write-ahead log to the original.
func openUnmovedSQLite(ctx context.Context, options Options) (*sql.DB, error) {
	path := options.getSQLitePath()
	if isHardLinked(path) {
		db, err := openReadOnlySQLite(ctx, path)
		if err != nil || (options.AllowsMovedTables && !options.CreateIfMissing) {
			return db, err
		}
		if err := errors.Join(checkNotMoved(ctx, db, options.Root), db.Close()); err != nil {
			return nil, err
		}
	}
	return openSQLite(ctx, path, options.CreateIfMissing)
}

// UnshareDatabases replaces each hard-linked SQLite file in the local warehouse directory with a copy. No connection to
// them may be open. Each step preserves the content of the database, so the call can be interrupted and repeated.
func UnshareDatabases(ctx context.Context, directory string) error {
	for _, name := range []string{FileName, stateFileName} {
		path := filepath.Join(directory, name)
		if isHardLinked(path + "-shm") { // SQLite rebuilds this index from the write-ahead log.
			if err := os.Remove(path + "-shm"); err != nil {
				return err
			}
		}
		if err := errors.Join(unshareFile(ctx, path+"-wal"), unshareFile(ctx, path)); err != nil {
			return err
		}
	}
	return nil
}

func unshareFile(ctx context.Context, path string) error {
	if !isHardLinked(path) {
		return nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	temporaryPath := path + ".copy"
	err = objectstore.LocalStore{}.WriteFile(ctx, objectstore.FormatLocation(temporaryPath), content)
	if err != nil {
		return err
	}
	if err := os.Rename(temporaryPath, path); err != nil {
		return err
	}
	return objectstore.SyncPath(filepath.Dir(path))
}

// CheckIntegrity returns an error if the file of a SQLite catalog is corrupt, as it can be if it was copied during a
// write.
func (c *Catalog) CheckIntegrity(ctx context.Context) error {
	if c.kind != SQLite {
		return nil
	}
	var result string
	err := c.db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&result)
	if err == nil && result != "ok" {
		err = errors.New("the SQLite file of the catalog is corrupt")
	}
	return err
}
