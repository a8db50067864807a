package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// damagedArchiveRemedy replaces catalog.DamagedFileRemedy for an archived history.
const damagedArchiveRemedy = "Restore the file from a backup: no snapshot restores an archived history. Otherwise " +
	"keep its other rows with kyma-connect compact --accept-row-loss TABLE, or delete it with kyma-connect drop TABLE."

// FileKind is the role of a file in a table.
type FileKind string

// These are the values of FileKind.
const (
	KindDataFile     FileKind = "data file"
	KindDeleteFile   FileKind = "delete file"
	KindManifest     FileKind = "manifest"
	KindManifestList FileKind = "manifest list"
	KindMetadataFile FileKind = "metadata file"
)

// DamagedFile is a file that the latest state of a table references, and that is absent or invalid.
type DamagedFile struct {
	// Extent has only a Location, unless the file is a data file or a delete file.
	Extent
	Kind FileKind
	// IsMissing is false if the file exists.
	IsMissing bool
}

func (f DamagedFile) String() string {
	problem := "is truncated or corrupt"
	if f.IsMissing {
		problem = "does not exist"
	}
	return fmt.Sprintf("the %s %s %s", f.Kind, strings.TrimPrefix(f.Location, "file://"), problem)
}

// CheckDepth is the size in bytes of the largest table whose data files a check decodes, which detects a corrupt file
// that has the recorded size. Every check reads the manifests, and compares them with one listing of the directory.
type CheckDepth int64

// These are the values of CheckDepth.
const (
	CheckSizes        CheckDepth = -1
	CheckSmallContent CheckDepth = 4 << 20
	CheckLargeContent CheckDepth = 256 << 20
	CheckContent      CheckDepth = math.MaxInt64
)

// corruptFileError is the cause of the fatal.Error for a file whose content is invalid.
type corruptFileError struct{ error }

func (e corruptFileError) Unwrap() error { return e.error }

// ignoreDamage returns nil if err proves that a file is absent or corrupt, and otherwise err. A fatal.Error that wraps
// fs.ErrNotExist concerns more than a file, such as its bucket.
func ignoreDamage(err error) error {
	_, isCorrupt := errors.AsType[corruptFileError](err)
	if isCorrupt || (errors.Is(err, fs.ErrNotExist) && !fatal.IsFatal(err)) {
		return nil
	}
	return err
}

// fileCheck collects the files of one state of a table. Its methods are safe for concurrent use.
type fileCheck struct {
	table          *Table
	decodesContent bool
	sizesByName    map[string]int64

	mu           sync.Mutex
	damagedFiles []DamagedFile
}

// ListDamagedFiles returns the damaged files of the current snapshot of a history or a current-state table, sorted by
// location. An error that does not prove damage, such as a timeout or a denial, is returned as an error.
//
// Maintenance deletes the files of a state that has been superseded. Warehouse.FindDamagedFiles excludes those.
func (t *Table) ListDamagedFiles(depth CheckDepth) ([]DamagedFile, error) {
	byteCount := t.copySummaryProperties(totalSizeKey).GetInt64(totalSizeKey, math.MaxInt64)
	check := &fileCheck{table: t, decodesContent: byteCount <= int64(depth)}
	manifests, err := t.readCurrentManifests()
	if err != nil {
		location := t.icebergTable.CurrentSnapshot().ManifestList
		err = check.recordDamage(KindManifestList, Extent{Location: location}, err)
	} else if len(manifests) > 0 {
		err = check.checkManifests(manifests)
	}
	slices.SortFunc(check.damagedFiles, func(a, b DamagedFile) int { return strings.Compare(a.Location, b.Location) })
	return slices.Compact(check.damagedFiles), err // One Puffin file can have several entries.
}

// recordDamage adds file to the result if readErr proves that it is damaged, and otherwise returns readErr.
func (c *fileCheck) recordDamage(kind FileKind, file Extent, readErr error) error {
	if readErr == nil || ignoreDamage(readErr) != nil {
		return readErr
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.damagedFiles = append(c.damagedFiles, DamagedFile{Extent: file, Kind: kind, IsMissing: !fatal.IsFatal(readErr)})
	return nil
}

func (c *fileCheck) checkManifests(manifests []iceberg.ManifestFile) error {
	files, err := c.table.ListFiles()
	if err != nil && !objectstore.IsDenied(err) { // Without a listing, each file is opened.
		return err
	}
	c.sizesByName = map[string]int64{}
	for _, file := range files {
		c.sizesByName[file.Name()] = file.Size
	}
	var readers errgroup.Group
	readers.SetLimit(objectstore.MaxParallelReads)
	if c.decodesContent {
		readers.SetLimit(2) // Each reader decodes a row group in memory.
	}
	for _, manifest := range manifests {
		readers.Go(func() error {
			entries, err := c.table.readManifestEntries(manifest)
			if isManifestEmpty(manifest) { // readManifestEntries skips it, but other engines do not.
				err = c.checkSize(Extent{Location: manifest.FilePath(), Size: manifest.Length()})
			}
			if err != nil {
				return c.recordDamage(KindManifest, Extent{Location: manifest.FilePath()}, err)
			}
			for _, entry := range entries {
				if err := c.checkEntry(entry); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return readers.Wait()
}

func (c *fileCheck) checkEntry(entry iceberg.ManifestEntry) error {
	file := newCommittedExtent(entry.DataFile(), entry.DataSequenceNumber())
	kind := KindDataFile
	if entry.DataFile().ContentType() != iceberg.EntryContentData {
		kind = KindDeleteFile
		file = Extent{Location: file.Location, Size: file.Size}
	}
	if err := c.checkSize(file); err != nil {
		return c.recordDamage(kind, file, err)
	}
	if c.decodesContent && kind == KindDataFile && (File{Location: file.Location}).HasExtentPrefix() {
		return c.recordDamage(kind, file, c.table.checkExtentContent(file))
	}
	return nil
}

// checkSize opens a file that the listing lacks, because another engine can put a file outside the directory.
func (c *fileCheck) checkSize(expected Extent) error {
	if c.sizesByName[path.Base(expected.Location)] == expected.Size {
		return nil
	}
	file, err := c.table.OpenFile(expected.Location)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return c.table.checkFileSize(expected.Location, info.Size(), expected.Size)
}

func (t *Table) checkExtentContent(dataFile Extent) error {
	return t.ReadExtent(dataFile, func(reader *extent.Reader) error { return t.decodeRows(reader, true) })
}

// FindDamagedFiles returns the damaged files of the latest state of the history name, or ErrNoTable. It is safe while
// other processes maintain the table: it reports a file only if it is still damaged in a state that was loaded later.
//
// A REST catalog does not show which metadata file it has lost, so the result is then a fatal.TableFilesMissing error.
func (w *Warehouse) FindDamagedFiles(ctx context.Context, name TableName, depth CheckDepth) ([]DamagedFile, error) {
	earlierFiles, err := w.loadAndCheck(ctx, name, depth)
	if err != nil || len(earlierFiles) == 0 {
		return nil, err
	}
	files, err := w.loadAndCheck(ctx, name, depth)
	return slices.DeleteFunc(files, func(file DamagedFile) bool { return !slices.Contains(earlierFiles, file) }), err
}

// loadAndCheck calls ListDamagedFiles on the latest state of a history.
func (w *Warehouse) loadAndCheck(ctx context.Context, name TableName, depth CheckDepth) ([]DamagedFile, error) {
	history, err := w.LoadTable(ctx, name)
	if err == nil {
		return history.ListDamagedFiles(depth)
	}
	if errors.Is(err, ErrNoTable) {
		return nil, cmp.Or(w.checkHistoryAbsent(ctx, name), err)
	}
	damage, ok := errors.AsType[*catalog.DamagedFileError](err)
	if !ok {
		return nil, err
	}
	file := DamagedFile{Extent: Extent{Location: damage.Location}, Kind: KindMetadataFile, IsMissing: damage.IsMissing}
	if filepath.IsAbs(file.Location) {
		file.Location = objectstore.FormatLocation(file.Location)
	}
	return []DamagedFile{file}, nil
}

// checkHistoryAbsent returns a fatal.Error if the catalog lists the history name, whose load has returned ErrNoTable.
func (w *Warehouse) checkHistoryAbsent(ctx context.Context, name TableName) error {
	if isUnloadable, err := w.catalog.IsTableUnloadable(ctx, name.Identifier()); !isUnloadable {
		return err
	}
	return w.NewUnloadableHistoryError(name)
}

// NewUnloadableHistoryError returns the permanent error for a history whose metadata file a REST catalog has lost.
func (w *Warehouse) NewUnloadableHistoryError(name TableName) error {
	location := "a metadata file of table " + name.String()
	if name.HasArchiveSuffix() {
		return fatal.New(fatal.TableFilesMissing, &catalog.DamagedFileError{Location: location, IsMissing: true},
			"Restore that file from a backup. Otherwise delete this archived history with kyma-connect drop TABLE.")
	}
	return w.catalog.NewMissingFileError(name.Identifier(), location)
}

// DiagnoseReadError returns the error of CheckHistoryFiles if readErr reports a missing file of the history t, and
// otherwise readErr. If that check finds no damage, a purge has superseded this state, so readErr is transient.
func (t *Table) DiagnoseReadError(readErr error) error {
	if !errors.Is(readErr, fs.ErrNotExist) {
		return readErr
	}
	return cmp.Or(t.warehouse.CheckHistoryFiles(t.ctx, t.Name, CheckSizes), readErr)
}

// CheckHistoryFiles returns a fatal.Error that has the remedy if FindDamagedFiles finds a file. It accepts a history
// that does not exist.
func (w *Warehouse) CheckHistoryFiles(ctx context.Context, name TableName, depth CheckDepth) error {
	files, err := w.FindDamagedFiles(ctx, name, depth)
	if errors.Is(err, ErrNoTable) {
		return nil
	}
	if err != nil || len(files) == 0 {
		return err
	}
	return NewDamageError(name, files)
}

// NewDamageError returns the permanent error for the damaged files of the table name. files must not be empty.
func NewDamageError(name TableName, files []DamagedFile) *fatal.Error {
	cause := fmt.Errorf("table %s is damaged: %s", name, files[0])
	if len(files) > 1 {
		cause = fmt.Errorf("table %s has %d damaged files: for example, %s", name, len(files), files[0])
	}
	if name.HasArchiveSuffix() {
		return fatal.New(fatal.TableFilesMissing, cause, damagedArchiveRemedy)
	}
	return fatal.New(fatal.TableFilesMissing, cause, catalog.DamagedFileRemedy)
}
