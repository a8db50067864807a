// Package objectstore reads and writes the files of a warehouse, on a local disk or in S3, GCS or Azure. It also has
// the Client that gives each request to a store or a catalog a timeout, redacts its error, and classifies that error
// as transient or permanent.
package objectstore

import (
	"context"
	"errors"
	"io/fs"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

// MaxParallelReads is the number of concurrent reads that hides the latency of an object store.
const MaxParallelReads = 16

// Store is a LocalStore or a Bucket. A file is durable once its writer is closed. Removing a file that does not exist
// is not an error.
type Store interface {
	iceio.WriteFileIO
	// ListFiles returns the files below directory, recursively. The directory need not exist.
	ListFiles(ctx context.Context, directory string) ([]FileInfo, error)
}

// FileInfo describes a file in a Store.
type FileInfo struct {
	Location string
	Size     int64
	ModTime  time.Time
}

// IgnoreNotExist returns nil if err is fs.ErrNotExist, and otherwise err.
func IgnoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
