package warehouse

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro/ocf"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

const (
	// ExtentPrefix starts the name of each data file and delete file that kyma-connect writes, and of each manifest
	// of a current-state table.
	ExtentPrefix = "kyma-"
	// extentCreatedBy is the created_by field in the footer of an extent.
	extentCreatedBy = "kyma-connect"
)

var (
	// unprefixedExtentPattern matches a version 7 UUID. Format 1 allows it as the name of an extent, and DuckDB names
	// its data files in the same way.
	unprefixedExtentPattern = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}\.parquet$`)
	// commitIDPattern matches the UUID that the manifests and the manifest list of one commit have in their names.
	commitIDPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// manifestEntry is the part of a manifest entry that shows whether its file was ever committed.
type manifestEntry struct {
	fileName string
	// Both are false if the status of the entry is EXISTING.
	isAdded, isDeleted bool
}

func isManifestList(name string) bool { return strings.HasPrefix(name, "snap-") }
func isManifest(name string) bool     { return strings.HasSuffix(name, ".avro") && !isManifestList(name) }

// IsManifest reports whether f is named like an Iceberg manifest.
func (f File) IsManifest() bool { return isManifest(f.Name()) }

// IsMetadata reports whether f is named like an Iceberg metadata file.
func (f File) IsMetadata() bool { return strings.HasSuffix(f.Location, ".metadata.json") }

// IsContentFile reports whether f is named like a data file, a position delete file or a file of deletion vectors.
// Other engines also store table statistics in Puffin files, but in the metadata directory.
func (f File) IsContentFile() bool {
	isPuffinFile := strings.HasSuffix(f.Location, ".puffin") && path.Base(path.Dir(f.Location)) != "metadata"
	return isPuffinFile || strings.HasSuffix(f.Location, ".parquet")
}

// IsTableFile reports whether f has a type that a commit writes.
func (f File) IsTableFile() bool {
	return f.IsContentFile() || f.IsMetadata() || strings.HasSuffix(f.Location, ".avro")
}

// HasExtentPrefix reports whether the name of f proves that kyma-connect wrote it.
func (f File) HasExtentPrefix() bool { return strings.HasPrefix(f.Name(), ExtentPrefix) }

// FindForeignFiles returns the names of the orphans that another engine may still commit. files is the listing of the
// table's directory, and referencedNames is the result of ListReferencedFiles.
//
// A fence stops only kyma-connect writers, because other engines retry a commit with the same data files and
// manifests. A data or delete file is foreign unless kyma-connect wrote it, or a manifest shows that it was removed
// from the table. All engines use the same names for the manifests of a history, so a manifest without ExtentPrefix is
// foreign unless it adds an extent, or lists a removed file and therefore cannot be committed. No foreign file
// contains a row or a column bound of a purged extent.
func (t *Table) FindForeignFiles(orphans, files []File, referencedNames map[string]bool) (map[string]bool, error) {
	foreignNames := map[string]bool{}
	for _, file := range orphans {
		if !file.IsContentFile() {
			continue
		}
		isOwn, err := t.isOwnExtent(file)
		if err != nil {
			return nil, err
		}
		if !isOwn {
			foreignNames[file.Name()] = true
		}
	}
	// Any manifest, referenced or not, may show that a foreign data file was committed.
	if len(foreignNames) == 0 {
		files = slices.DeleteFunc(slices.Clone(orphans), File.HasExtentPrefix)
	}
	manifests, err := t.readManifests(files)
	if err != nil {
		return nil, err
	}
	removedNames := map[string]bool{}
	for _, entries := range manifests {
		for _, entry := range entries {
			if !entry.isAdded && !referencedNames[entry.fileName] {
				removedNames[entry.fileName] = true
			}
		}
	}
	maps.DeleteFunc(foreignNames, func(name string, _ bool) bool { return removedNames[name] })
	isOwnOrRemoved := func(entry manifestEntry) bool {
		name := entry.fileName
		isOwn := strings.HasPrefix(name, ExtentPrefix) ||
			(unprefixedExtentPattern.MatchString(name) && !foreignNames[name])
		return removedNames[name] || (isOwn && entry.isAdded)
	}
	foreignCommits := map[string]bool{}
	for _, file := range orphans {
		if file.HasExtentPrefix() {
			continue
		}
		entries := manifests[file.Name()]
		isBeingWritten := isManifest(file.Name()) && file.Size == 0
		if isBeingWritten || (len(entries) > 0 && !slices.ContainsFunc(entries, isOwnOrRemoved)) {
			foreignNames[file.Name()] = true
			foreignCommits[commitIDPattern.FindString(file.Name())] = true
		}
	}
	for _, file := range orphans {
		if isManifestList(file.Name()) && foreignCommits[commitIDPattern.FindString(file.Name())] {
			foreignNames[file.Name()] = true
		}
	}
	return foreignNames, nil
}

func (t *Table) isOwnExtent(file File) (bool, error) {
	if !unprefixedExtentPattern.MatchString(file.Name()) {
		return file.HasExtentPrefix(), nil
	}
	input, err := t.OpenFile(file.Location)
	if err != nil {
		return true, objectstore.IgnoreNotExist(err)
	}
	defer input.Close()
	parquetFile, err := parquet.OpenFile(input, file.Size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if _, isReadError := errors.AsType[*fs.PathError](err); isReadError {
		return false, err
	}
	// A file without a footer may be one that another engine is still writing.
	return err == nil && strings.HasPrefix(parquetFile.Metadata().CreatedBy, extentCreatedBy), nil
}

// readManifests returns the entries of each manifest among files, by name. A manifest that is truncated or has been
// deleted has none.
func (t *Table) readManifests(files []File) (map[string][]manifestEntry, error) {
	entries := make([][]manifestEntry, len(files))
	var readers errgroup.Group
	readers.SetLimit(objectstore.MaxParallelReads)
	for i, file := range files {
		if isManifest(file.Name()) {
			readers.Go(func() error {
				content, err := t.ReadFile(file.Location)
				entries[i] = decodeManifest(content)
				return objectstore.IgnoreNotExist(err)
			})
		}
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	entriesByName := map[string][]manifestEntry{}
	for i, file := range files {
		entriesByName[file.Name()] = entries[i]
	}
	return entriesByName, nil
}

// decodeManifest does not use iceberg-go, whose reader needs the manifest's entry in a manifest list.
func decodeManifest(content []byte) (entries []manifestEntry) {
	reader, err := ocf.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil
	}
	defer reader.Close()
	for {
		var record map[string]any
		err := reader.Decode(&record)
		if errors.Is(err, io.EOF) {
			return entries
		}
		if err != nil {
			return nil
		}
		status, _ := record["status"].(int32)
		dataFile, _ := record["data_file"].(map[string]any)
		location, _ := dataFile["file_path"].(string)
		entries = append(entries, manifestEntry{
			fileName:  path.Base(location),
			isAdded:   status == int32(iceberg.EntryStatusADDED),
			isDeleted: status == int32(iceberg.EntryStatusDELETED),
		})
	}
}
