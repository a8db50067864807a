package objectstore_test

import (
	"errors"
	"path/filepath"
	"sync"
	"syscall"
	"unsafe"

	"modernc.org/libc"
	sqlite "modernc.org/sqlite/lib"
)

// The SQLite driver is C code that was translated to Go, and it calls the operating system through tables of function
// pointers. This file replaces those pointers to route writes and syncs through a simulatedDisk.

// These are the indexes of the two method tables that SQLite uses.
const (
	databaseMethods = iota
	journalMethods
)

var sqliteVFS struct {
	originalOpen uintptr

	// mu guards sqliteMethods.
	mu sync.Mutex
	// openFiles maps the address of a sqlite3_file to its *sqliteFile.
	openFiles sync.Map
}

// sqliteMethods is separate from sqliteVFS so that it contains no Go pointers. SQLite stores its addresses as integers,
// which the pointer checks of -race allow only for such a variable.
var sqliteMethods struct {
	original, intercepted [2]sqlite.Tsqlite3_io_methods
}

type sqliteFile struct {
	disk            *simulatedDisk
	path            string
	originalMethods *sqlite.Tsqlite3_io_methods
	// needsDirectorySync is true until the first sync of a new journal, in which SQLite also syncs its directory.
	needsDirectorySync bool
}

type (
	sqliteOpenFunc  = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outputFlags uintptr) int32
	sqliteWriteFunc = func(tls *libc.TLS, file, buffer uintptr, length int32, offset int64) int32
)

func reinterpretCast[To, From any](value From) To { return *(*To)(unsafe.Pointer(&value)) }

func interceptSQLiteVFS() {
	tls := libc.NewTLS()
	defer tls.Close()
	defaultVFS := reinterpretCast[*sqlite.Tsqlite3_vfs](sqlite.Xsqlite3_vfs_find(tls, 0))
	sqliteVFS.originalOpen = defaultVFS.FxOpen
	defaultVFS.FxOpen = reinterpretCast[uintptr](openSQLiteFile)
}

func openSQLiteFile(tls *libc.TLS, vfs, name, fileAddress uintptr, flags int32, outputFlags uintptr) int32 {
	resultCode := reinterpretCast[sqliteOpenFunc](sqliteVFS.originalOpen)(tls, vfs, name, fileAddress, flags,
		outputFlags)
	path := libc.GoString(name)
	disk := findSimulatedDisk(path)
	if resultCode != sqlite.SQLITE_OK || disk == nil {
		return resultCode
	}
	methodsIndex := journalMethods
	if flags&sqlite.SQLITE_OPEN_MAIN_DB != 0 {
		methodsIndex = databaseMethods
	}
	sqliteVFS.mu.Lock()
	defer sqliteVFS.mu.Unlock()
	originalMethods := &sqliteMethods.original[methodsIndex]
	interceptedMethods := &sqliteMethods.intercepted[methodsIndex]
	if originalMethods.FxWrite == 0 {
		*originalMethods = **reinterpretCast[**sqlite.Tsqlite3_io_methods](fileAddress)
		*interceptedMethods = *originalMethods
		interceptedMethods.FxWrite = reinterpretCast[uintptr](writeSQLiteFile)
		interceptedMethods.FxSync = reinterpretCast[uintptr](syncSQLiteFile)
	}
	*reinterpretCast[*uintptr](fileAddress) = reinterpretCast[uintptr](interceptedMethods)
	sqliteVFS.openFiles.Store(fileAddress, &sqliteFile{
		disk: disk, path: path, originalMethods: originalMethods,
		needsDirectorySync: methodsIndex == journalMethods && flags&sqlite.SQLITE_OPEN_CREATE != 0,
	})
	return resultCode
}

func getSQLiteFile(fileAddress uintptr) *sqliteFile {
	file, _ := sqliteVFS.openFiles.Load(fileAddress)
	return file.(*sqliteFile)
}

func writeSQLiteFile(tls *libc.TLS, fileAddress, buffer uintptr, length int32, offset int64) (resultCode int32) {
	file := getSQLiteFile(fileAddress)
	err := file.disk.runOperation("write", file.path, func() error {
		originalWrite := reinterpretCast[sqliteWriteFunc](file.originalMethods.FxWrite)
		resultCode = originalWrite(tls, fileAddress, buffer, length, offset)
		return nil
	})
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return sqlite.SQLITE_FULL
	case err != nil:
		return sqlite.SQLITE_IOERR_WRITE
	}
	return resultCode
}

func syncSQLiteFile(_ *libc.TLS, fileAddress uintptr, _ int32) int32 {
	file := getSQLiteFile(fileAddress)
	err := file.disk.runOperation("sync", file.path, func() error {
		if file.needsDirectorySync {
			file.needsDirectorySync = false
			_ = file.disk.recordSync(filepath.Dir(file.path))
		}
		return file.disk.recordSync(file.path)
	})
	if err != nil {
		return sqlite.SQLITE_IOERR_FSYNC
	}
	return sqlite.SQLITE_OK
}
