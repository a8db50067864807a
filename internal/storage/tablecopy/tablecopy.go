// Package tablecopy writes an Iceberg table for another location.
//
// Iceberg stores absolute locations in metadata files, manifest lists, manifests, position delete files and deletion
// vectors, and iceberg-go has no operation that changes them. This package rewrites those files, copies the data files,
// and changes nothing else: the copy has the same UUID, properties, snapshot IDs, sequence numbers and partitions.
//
// A data file keeps its name. A rewritten file gets a name that is derived from its content, so it never replaces a
// file that an earlier copy references, and a file that exists with the expected size is not written again. The source
// and the target can therefore be one directory, and a copy can be interrupted and repeated.
package tablecopy

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/semaphore"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/parallel"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// maxTransfers limits the memory of all copies of one Copier. An upload buffers about 17 MB.
const maxTransfers = 8

// Options are the parameters of NewCopier.
type Options struct {
	// DryRun checks the source and counts the files to write, but writes none.
	DryRun bool
	// SyncsExistingFiles also syncs the local files that are not written again. A killed process or another program
	// may have left them unsynced.
	SyncsExistingFiles bool
}

// Copier copies tables. It is safe for concurrent use.
type Copier struct {
	options      Options
	transfers    *semaphore.Weighted
	writtenCount atomic.Int64
	writtenBytes atomic.Int64
}

// NewCopier returns a Copier that has written nothing.
func NewCopier(options Options) *Copier {
	return &Copier{options: options, transfers: semaphore.NewWeighted(maxTransfers)}
}

// CountWrites returns the number and the total size of the files that were written.
func (c *Copier) CountWrites() (fileCount, byteCount int64) {
	return c.writtenCount.Load(), c.writtenBytes.Load()
}

// Directory is the directory of a table.
type Directory struct {
	Store    objectstore.Store
	Location string
}

// Result describes the copy of a table.
type Result struct {
	// MetadataLocation is the file to register in a catalog.
	MetadataLocation string
	// Files has the location of each file that the copy references.
	Files []string
	// ReplacedFiles has the location of each file in the source directory that was rewritten under another name, or
	// that was in the metadata log.
	ReplacedFiles []string
	// SourceMetadata is the metadata that was copied.
	SourceMetadata table.Metadata
}

// tableCopy is the state of one call of CopyTable.
type tableCopy struct {
	*Copier
	ctx    context.Context
	source Directory
	target Directory
	// recordedDirectory is the location in the source's metadata. It differs from source.Location after a move.
	recordedDirectory string
	// sourceSizes and targetSizes map the location of each existing file to its size.
	sourceSizes map[string]int64
	targetSizes map[string]int64

	mu sync.Mutex
	// storedFiles and replacedFiles are the sets of locations for the Result.
	storedFiles   map[string]bool
	replacedFiles map[string]bool
	// unsyncedDirectories is the set of local paths whose entries must be synced.
	unsyncedDirectories map[string]bool
}

// CopyTable copies the table whose metadata file is metadataLocation, and whose files are in source, to target.
//
// It returns a *catalog.DamagedFileError if a file that the current snapshot, a tag or a branch needs is absent or
// invalid. Any other snapshot that lacks a file is omitted, because maintenance deletes such files during a copy.
func (c *Copier) CopyTable(ctx context.Context, metadataLocation string, source, target Directory) (Result, error) {
	job := &tableCopy{
		Copier: c, ctx: ctx, source: source, target: target,
		storedFiles: map[string]bool{}, replacedFiles: map[string]bool{}, unsyncedDirectories: map[string]bool{},
	}
	metadata, err := ReadMetadata(ctx, source.Store, metadataLocation)
	if err != nil {
		return Result{}, err
	}
	job.recordedDirectory = metadata.Location()
	// The manifests are read before any data file, because maintenance deletes them much earlier.
	snapshots, err := job.readSnapshots(metadata)
	if err != nil {
		return Result{}, err
	}
	if err := job.listDirectories(); err != nil {
		return Result{}, err
	}
	if snapshots, err = job.copySnapshots(snapshots); err != nil {
		return Result{}, err
	}
	newLocation, err := job.rewriteMetadata(metadata, metadataLocation, snapshots)
	if err != nil {
		return Result{}, err
	}
	return Result{
		MetadataLocation: newLocation,
		Files:            slices.Sorted(maps.Keys(job.storedFiles)),
		ReplacedFiles:    slices.Sorted(maps.Keys(job.replacedFiles)),
		SourceMetadata:   metadata,
	}, job.syncDirectories()
}

func (c *tableCopy) listDirectories() (err error) {
	if c.sourceSizes, err = listSizes(c.ctx, c.source); err != nil {
		return err
	}
	c.targetSizes = c.sourceSizes
	if c.target.Location != c.source.Location {
		c.targetSizes, err = listSizes(c.ctx, c.target)
	}
	return err
}

func listSizes(ctx context.Context, directory Directory) (map[string]int64, error) {
	files, err := directory.Store.ListFiles(ctx, directory.Location)
	sizes := map[string]int64{}
	for _, file := range files {
		sizes[file.Location] = file.Size
	}
	return sizes, err
}

// copySnapshots writes every file of snapshots, and returns those that are complete.
func (c *tableCopy) copySnapshots(snapshots []*snapshot) (_ []*snapshot, err error) {
	// All sizes are checked first, so that nothing is written for a damaged source.
	for _, processFile := range []func(*contentFile) error{c.checkContentFile, c.copyContentFile} {
		err := runConcurrently(c.ctx, listContentFiles(snapshots), func(file *contentFile) error {
			return file.recordDamage(processFile(file))
		})
		if err != nil {
			return nil, err
		}
		if snapshots, err = removeDamagedSnapshots(snapshots); err != nil {
			return nil, err
		}
	}
	files := listContentFiles(snapshots)
	filesByLocation := map[string]*contentFile{}
	clear(c.storedFiles) // This forgets the files that only an omitted snapshot has.
	for _, file := range files {
		filesByLocation[file.location] = file
		c.storedFiles[file.newLocation] = true
	}
	err = runConcurrently(c.ctx, listManifests(snapshots), func(manifest *manifest) error {
		return c.rewriteManifest(manifest, filesByLocation)
	})
	if err != nil {
		return nil, err
	}
	return snapshots, runConcurrently(c.ctx, snapshots, c.rewriteManifestList)
}

// runConcurrently calls process on each of items, and starts no call after the first error.
func runConcurrently[T any](ctx context.Context, items []T, process func(T) error) error {
	return parallel.ForEach(ctx, maxTransfers, items, func(_ context.Context, item T) error { return process(item) })
}

// classifyReadError returns a *catalog.DamagedFileError if err shows that the file at location is absent or truncated.
func classifyReadError(location string, err error) error {
	switch {
	case fatal.IsFatal(err):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return &catalog.DamagedFileError{Location: location, IsMissing: true}
	default:
		return err
	}
}

// readSourceFile returns the content of the file that the source references as location.
func (c *tableCopy) readSourceFile(location string) ([]byte, error) {
	location = c.getSourceLocation(location)
	content, err := objectstore.ReadFile(c.ctx, c.source.Store, location)
	return content, classifyReadError(location, err)
}

func (c *tableCopy) newCorruptFileError(location string) error {
	return &catalog.DamagedFileError{Location: c.getSourceLocation(location)}
}

// storeRewrittenFile stores content in place of the file that the source references as location, and returns its
// location in the target.
func (c *tableCopy) storeRewrittenFile(location string, content []byte) (string, error) {
	newLocation := deriveLocation(c.getTargetLocation(location), content)
	c.recordReplacedFile(location)
	return newLocation, c.storeContent(newLocation, content)
}

func (c *tableCopy) recordReplacedFile(location string) {
	if _, isInside := c.getRelativePath(location); isInside {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.replacedFiles[c.getSourceLocation(location)] = true
	}
}

func (c *tableCopy) storeContent(location string, content []byte) error {
	return c.storeFile(location, int64(len(content)), func() error {
		return c.target.Store.WriteFile(c.ctx, location, content)
	})
}

// storeFile calls writeFile unless the target has a file of size bytes at location.
func (c *tableCopy) storeFile(location string, size int64, writeFile func() error) error {
	existingSize, exists := c.targetSizes[location]
	isComplete := exists && existingSize == size
	needsSync := objectstore.IsLocal(location) && !c.options.DryRun && (!isComplete || c.options.SyncsExistingFiles)
	localPath, _ := objectstore.ParseLocalPath(location)
	c.mu.Lock()
	c.storedFiles[location] = true
	if needsSync {
		c.unsyncedDirectories[filepath.Dir(localPath)] = true
	}
	c.mu.Unlock()
	if isComplete && needsSync {
		return objectstore.SyncPath(localPath)
	}
	if isComplete {
		return nil
	}
	if !c.options.DryRun {
		if err := c.replaceFile(location, exists, writeFile); err != nil {
			return err
		}
	}
	c.writtenCount.Add(1)
	c.writtenBytes.Add(size)
	return nil
}

func (c *tableCopy) replaceFile(location string, exists bool, writeFile func() error) error {
	if err := c.transfers.Acquire(c.ctx, 1); err != nil {
		return err
	}
	defer c.transfers.Release(1)
	if exists { // Writing in place would also change each hard link to the file.
		if err := c.target.Store.Remove(c.ctx, location); err != nil {
			return err
		}
	}
	return writeFile()
}

func (c *tableCopy) syncDirectories() error {
	for directory := range c.unsyncedDirectories {
		err := errors.Join(objectstore.MakeDurableDirectory(directory), objectstore.SyncPath(directory))
		if err != nil {
			return err
		}
	}
	return nil
}
