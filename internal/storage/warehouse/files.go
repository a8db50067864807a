package warehouse

import (
	"context"
	"fmt"
	"path"
	"path/filepath"

	iceio "github.com/apache/iceberg-go/io"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// File is a file in the directory of a table.
type File objectstore.FileInfo

// Name identifies the file within its table. Compare names instead of locations, because the location of one file may
// appear with and without percent-encoding.
func (f File) Name() string { return path.Base(f.Location) }

// ListFiles returns all files in the directory of the table, including unreferenced ones.
func (t *Table) ListFiles() ([]File, error) {
	fileInfos, err := t.store.ListFiles(t.ctx, t.icebergTable.Location())
	var files []File
	for _, info := range fileInfos {
		files = append(files, File(info))
	}
	return files, err
}

// RemoveFile deletes a file if it exists.
func (t *Table) RemoveFile(location string) error { return t.store.Remove(t.ctx, location) }

// OpenFile opens one of the table's files for reading.
func (t *Table) OpenFile(location string) (iceio.File, error) { return t.store.Open(t.ctx, location) }

// ReadFile returns the content of a small file.
func (t *Table) ReadFile(location string) ([]byte, error) {
	return objectstore.ReadFile(t.ctx, t.store, location)
}

// WriteFile durably writes a small file.
func (t *Table) WriteFile(location string, content []byte) error {
	return t.store.WriteFile(t.ctx, location, content)
}

// GetMetadataLocation returns the location of the file name in the metadata directory of the table.
func (t *Table) GetMetadataLocation(name string) string {
	return t.icebergTable.Location() + "/metadata/" + name
}

// GetDirectory returns the location of the table, as a path if it is local.
func (t *Table) GetDirectory() (string, error) {
	if location := t.icebergTable.Location(); !objectstore.IsLocal(location) {
		return location, nil
	}
	return objectstore.ParseLocalPath(t.icebergTable.Location())
}

// GetLocalPaths returns the path of a local file for each extent. It downloads the extents if they are in an object
// store. The paths are valid until release is called.
func (t *Table) GetLocalPaths(ctx context.Context, extents []Extent) (paths []string, release func(), err error) {
	paths = make([]string, len(extents))
	bucket, isRemote := t.store.(*objectstore.Bucket)
	if !isRemote {
		for i, dataFile := range extents {
			if paths[i], err = objectstore.ParseLocalPath(dataFile.Location); err != nil {
				return nil, nil, err
			}
		}
		return paths, func() {}, nil
	}
	directory, release, err := objectstore.NewDownloadDirectory()
	if err != nil {
		return nil, nil, err
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(objectstore.MaxParallelReads)
	for i, dataFile := range extents {
		paths[i] = filepath.Join(directory, fmt.Sprintf("%d.parquet", i))
		downloads.Go(func() error { return bucket.DownloadFile(ctx, dataFile.Location, dataFile.Size, paths[i]) })
	}
	if err := downloads.Wait(); err != nil {
		release()
		return nil, nil, fmt.Errorf(
			"cannot download the extents of table %s into the temporary directory (TMPDIR): %w", t.Name, err)
	}
	return paths, release, nil
}
