package objectstore_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// directoryContent is the value of a directory in a fileTree.
const directoryContent = "\x00directory"

// fileTree maps a path to its content.
type fileTree map[string]string

// diskState is the state of a file system at one point in time.
type diskState struct {
	// visibleFiles is the content that a process reads.
	visibleFiles fileTree
	// syncedFiles is the content of each file at its last fsync.
	syncedFiles fileTree
	// syncedEntries is the set of paths whose directory entry is durable.
	syncedEntries map[string]bool
}

// operationHook is called before each operation. An error fails that operation.
type operationHook func(operation, path string) error

// simulatedDisk intercepts the file operations below root. It uses real files, and tracks which changes POSIX
// guarantees to be durable. It never calls fsync.
type simulatedDisk struct {
	root string

	mu              sync.Mutex
	syncedFiles     fileTree
	syncedEntries   map[string]bool
	beforeOperation operationHook
}

// simulatedDisks maps a root to its *simulatedDisk, so that tests can run in parallel.
var simulatedDisks sync.Map

func newSimulatedDisk(t *testing.T) *simulatedDisk {
	root, err := filepath.EvalSymlinks(t.TempDir()) // SQLite also resolves symbolic links.
	require.NoError(t, err)
	disk := &simulatedDisk{root: root}
	disk.restoreState(t, diskState{})
	simulatedDisks.Store(root, disk)
	t.Cleanup(func() { simulatedDisks.Delete(root) })
	return disk
}

// findSimulatedDisk returns the disk that contains path, or nil.
func findSimulatedDisk(path string) *simulatedDisk {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if disk, ok := simulatedDisks.Load(path); ok {
			return disk.(*simulatedDisk)
		}
	}
	return nil
}

func (d *simulatedDisk) getWarehouseDirectory() string {
	return filepath.Join(d.root, "lake", "warehouse")
}

func (d *simulatedDisk) setHook(hook operationHook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.beforeOperation = hook
}

// runOperation calls the hook and then systemCall. A nil disk only calls systemCall.
func (d *simulatedDisk) runOperation(operation, path string, systemCall func() error) error {
	if d == nil {
		return systemCall()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.beforeOperation != nil {
		if err := d.beforeOperation(operation, path); err != nil {
			return &fs.PathError{Op: operation, Path: path, Err: err}
		}
	}
	return systemCall()
}

func makeSimulatedDirectory(path string, mode fs.FileMode) error {
	return findSimulatedDisk(path).runOperation("mkdir", path, func() error { return os.Mkdir(path, mode) })
}

func removeSimulatedFile(path string) error {
	return findSimulatedDisk(path).runOperation("remove", path, func() error { return os.Remove(path) })
}

func openSimulatedFile(path string, flag int) (objectstore.DiskFile, error) {
	file := &simulatedFile{disk: findSimulatedDisk(path), path: path}
	operation := "open"
	if flag&os.O_CREATE != 0 {
		operation = "create"
	}
	return file, file.disk.runOperation(operation, path, func() (err error) {
		if operation == "create" && file.disk != nil {
			delete(file.disk.syncedFiles, path)
		}
		file.realFile, err = os.OpenFile(path, flag, 0o644)
		return err
	})
}

type simulatedFile struct {
	// disk is nil for a file that is outside every simulatedDisk.
	disk     *simulatedDisk
	path     string
	realFile *os.File
}

// Write writes the first half of content before the hook can fail, which simulates a short write on a full disk.
func (f *simulatedFile) Write(content []byte) (int, error) {
	n, _ := f.realFile.Write(content[:len(content)/2])
	err := f.disk.runOperation("write", f.path, func() error {
		byteCount, err := f.realFile.Write(content[n:])
		n += byteCount
		return err
	})
	return n, err
}

func (f *simulatedFile) Sync() error {
	if f.disk == nil {
		return nil
	}
	return f.disk.runOperation("sync", f.path, func() error { return f.disk.recordSync(f.path) })
}

func (f *simulatedFile) Close() error {
	err := f.realFile.Close()
	return f.disk.runOperation("close", f.path, func() error { return err })
}

// recordSync marks the content of a file, or the entries of a directory, as durable.
func (d *simulatedDisk) recordSync(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		content, err := os.ReadFile(path)
		d.syncedFiles[path] = string(content)
		return err
	}
	maps.DeleteFunc(d.syncedEntries, func(entryPath string, _ bool) bool { return filepath.Dir(entryPath) == path })
	for _, entry := range entries {
		entryPath := filepath.Join(path, entry.Name())
		d.syncedEntries[entryPath] = true
		if entry.IsDir() {
			d.syncedFiles[entryPath] = directoryContent
		}
	}
	return nil
}

// captureState omits SQLite's shared memory file, which SQLite rebuilds.
func (d *simulatedDisk) captureState() diskState {
	visibleFiles := fileTree{}
	_ = filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			visibleFiles[path] = directoryContent
		} else if content, err := os.ReadFile(path); err == nil && !strings.HasSuffix(path, "-shm") {
			visibleFiles[path] = string(content)
		}
		return nil
	})
	delete(visibleFiles, d.root)
	return diskState{visibleFiles, maps.Clone(d.syncedFiles), maps.Clone(d.syncedEntries)}
}

// restoreState replaces the files with those of state, removes the hook, and simulates a restart of the process.
func (d *simulatedDisk) restoreState(t *testing.T, state diskState) {
	require.NoError(t, os.RemoveAll(d.root))
	require.NoError(t, os.Mkdir(d.root, 0o755))
	d.beforeOperation = nil
	d.syncedFiles = fileTree{}
	d.syncedEntries = map[string]bool{}
	maps.Copy(d.syncedFiles, state.syncedFiles)
	maps.Copy(d.syncedEntries, state.syncedEntries)
	objectstore.ClearSyncedDirectories(d.root)
	for path, content := range state.visibleFiles {
		isReachable := true
		for parent := filepath.Dir(path); parent != d.root; parent = filepath.Dir(parent) {
			isReachable = isReachable && state.visibleFiles[parent] == directoryContent
		}
		if isReachable && content == directoryContent {
			require.NoError(t, os.MkdirAll(path, 0o755))
		} else if isReachable {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

// getDurableFiles returns the files that survive a power failure in which all unsynced changes are lost.
func (d *simulatedDisk) getDurableFiles() fileTree {
	return diskState{syncedFiles: d.syncedFiles, syncedEntries: d.syncedEntries}.getDurableFiles()
}

func (s diskState) getDurableFiles() fileTree {
	files := fileTree{}
	for path := range s.syncedEntries {
		if !strings.HasSuffix(path, "-shm") {
			files[path] = s.syncedFiles[path]
		}
	}
	return files
}

// getPowerFailureOutcomes returns the files that may survive a power failure, by a description of the outcome.
// Unsynced changes reach a disk in any order.
func (s diskState) getPowerFailureOutcomes() map[string]fileTree {
	withAllEntries, withCatalog := fileTree{}, fileTree{}
	for path, content := range s.visibleFiles {
		withAllEntries[path] = s.syncedFiles[path]
		if content == directoryContent {
			withAllEntries[path] = directoryContent
		}
		if strings.HasPrefix(filepath.Base(path), "catalog.db") {
			withCatalog[path] = content
		} else if s.syncedEntries[path] {
			withCatalog[path] = s.syncedFiles[path]
		}
	}
	return map[string]fileTree{
		"only synced changes":                s.getDurableFiles(),
		"unsynced directory entries":         withAllEntries,
		"unsynced catalog and file removals": withCatalog,
	}
}

// newSyncedState returns a state in which all of files are durable.
func newSyncedState(files fileTree) diskState {
	syncedEntries := map[string]bool{}
	for path := range files {
		syncedEntries[path] = true
	}
	return diskState{visibleFiles: files, syncedFiles: files, syncedEntries: syncedEntries}
}

func (d *simulatedDisk) countUsedBytes() (byteCount int64) {
	_ = filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, "-shm") {
			if info, err := entry.Info(); err == nil {
				byteCount += info.Size()
			}
		}
		return nil
	})
	return byteCount
}
