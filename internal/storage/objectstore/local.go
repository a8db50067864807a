package objectstore

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	iceio "github.com/apache/iceberg-go/io"
)

const localWriteBufferSize = 16 << 10

// diskOperations are the system calls that modify a local warehouse, except those that SQLite makes.
type diskOperations struct {
	openFile      func(path string, flag int) (diskFile, error)
	makeDirectory func(path string, mode fs.FileMode) error
	removeFile    func(path string) error
}

type diskFile interface {
	io.WriteCloser
	Sync() error
}

// localDisk is replaced by the tests that inject I/O errors and simulate power failures.
var localDisk = diskOperations{
	openFile:      func(path string, flag int) (diskFile, error) { return os.OpenFile(path, flag, 0o644) },
	makeDirectory: os.Mkdir,
	removeFile:    os.Remove,
}

// LocalStore is the Store for the file scheme. It syncs a file and its directory entry before Close returns.
// iceberg-go's LocalFS never syncs, so after a power failure the catalog could reference files that do not exist.
//
// Each file has a unique name, and is unreferenced until the catalog commits. A failure at any step therefore leaves
// the table unchanged, with at most one orphan file.
type LocalStore struct{ iceio.LocalFS }

// NewIORegistry returns a copy of iceberg-go's global scheme registry in which the file scheme is LocalStore. The
// global registry belongs to the host binary, and is not modified.
func NewIORegistry() *iceio.Registry {
	registry := iceio.NewRegistry()
	registry.Unregister("file")
	registry.MustRegister("file", func(context.Context, *url.URL, map[string]string) (iceio.IO, error) {
		return LocalStore{}, nil
	})
	return registry
}

// Create creates a file and its missing parent directories.
func (LocalStore) Create(_ context.Context, location string) (iceio.FileWriter, error) {
	return createDurableFile(location, localWriteBufferSize)
}

func createDurableFile(location string, bufferSize int) (iceio.FileWriter, error) {
	path, err := ParseLocalPath(location)
	if err != nil {
		return nil, err
	}
	if err := MakeDurableDirectory(filepath.Dir(path)); err != nil {
		return nil, classifyFileError(err)
	}
	file, err := localDisk.openFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return nil, classifyFileError(err)
	}
	return durableFile{Writer: bufio.NewWriterSize(file, bufferSize), file: file, path: path}, nil
}

// Open opens a file for reading.
func (s LocalStore) Open(ctx context.Context, location string) (iceio.File, error) {
	file, err := s.LocalFS.Open(ctx, location)
	return file, classifyFileError(err)
}

// WriteFile creates a file with content.
func (LocalStore) WriteFile(_ context.Context, location string, content []byte) error {
	file, err := createDurableFile(location, 1) // A single write needs no buffer.
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// Remove deletes a file if it exists.
func (LocalStore) Remove(_ context.Context, location string) error {
	path, err := ParseLocalPath(location)
	if err != nil {
		return err
	}
	return classifyFileError(IgnoreNotExist(localDisk.removeFile(path)))
}

// ListFiles implements Store.
func (LocalStore) ListFiles(_ context.Context, directory string) ([]FileInfo, error) {
	root, err := ParseLocalPath(directory)
	if err != nil {
		return nil, err
	}
	var files []FileInfo
	// The trailing separator makes WalkDir follow root if it is a symbolic link.
	err = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				files = append(files, FileInfo{FormatLocation(path), info.Size(), info.ModTime()})
			}
		}
		return IgnoreNotExist(err) // Another process may have deleted the entry.
	})
	return files, classifyFileError(err)
}

type durableFile struct {
	*bufio.Writer
	file diskFile
	path string
}

// Close syncs the file. On an error it deletes the file, so that retries on a full disk do not use more space.
func (f durableFile) Close() error {
	err := errors.Join(f.Flush(), f.file.Sync(), f.file.Close())
	// The directory entry of a manifest is synced with the metadata file, which is written later to the same directory.
	if err == nil && filepath.Ext(f.path) != ".avro" {
		err = syncDirectory(filepath.Dir(f.path))
	}
	if err != nil && !errors.Is(err, fs.ErrClosed) {
		_ = localDisk.removeFile(f.path)
	}
	return err
}

// syncedDirectories is the set of directories whose entry in their parent this process has synced. An existing
// directory is not necessarily durable, because its creator may have crashed or may not have synced it yet.
var syncedDirectories sync.Map

// MakeDurableDirectory creates directory and its missing parents, and syncs their directory entries.
func MakeDurableDirectory(directory string) error {
	_, err := os.Stat(directory)
	isMissing := errors.Is(err, fs.ErrNotExist)
	parent := filepath.Dir(directory)
	_, isSynced := syncedDirectories.Load(directory)
	if parent == directory || (!isMissing && (isSynced || err != nil)) {
		return err
	}
	syncedDirectories.Delete(directory)
	if err := MakeDurableDirectory(parent); err != nil {
		return err
	}
	if isMissing {
		if err := localDisk.makeDirectory(directory, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	// An existing ancestor of the warehouse may be unreadable, or on a file system that does not support fsync.
	if err := syncDirectory(parent); err != nil && (isMissing || !isSyncUnsupported(err)) {
		return err
	}
	syncedDirectories.Store(directory, true)
	return nil
}

func isSyncUnsupported(err error) bool {
	return isAnyError(err, fs.ErrPermission, errors.ErrUnsupported, syscall.EINVAL, syscall.EROFS)
}

// SyncPath syncs the content of a file, or the entries of a directory.
func SyncPath(path string) error {
	file, err := localDisk.openFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
