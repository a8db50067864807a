package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	_ "github.com/apache/iceberg-go/io/gocloud/azure" // iceberg-go exposes its Azure client only as a URL scheme.
	_ "github.com/apache/iceberg-go/io/gocloud/gcs"   // iceberg-go exposes its GCS client only as a URL scheme.
	"github.com/apache/iceberg-go/table"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"golang.org/x/oauth2"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

const (
	listPageSize = 1000
	// vendedCredentialsTTL is how long a connection with credentials from a REST catalog is used before it is
	// reloaded, which lets iceberg-go refresh them.
	vendedCredentialsTTL = time.Minute
)

// blobBucket has the methods of the *blob.Bucket that iceberg-go embeds in the IO of an object store.
type blobBucket interface {
	Delete(ctx context.Context, key string) error
	ListPage(ctx context.Context, token []byte, size int, options *blob.ListOptions) ([]*blob.ListObject, []byte, error)
	NewRangeReader(
		ctx context.Context, key string, offset, length int64, options *blob.ReaderOptions,
	) (*blob.Reader, error)
	NewWriter(ctx context.Context, key string, options *blob.WriterOptions) (*blob.Writer, error)
	ReadAll(ctx context.Context, key string) ([]byte, error)
	WriteAll(ctx context.Context, key string, content []byte, options *blob.WriterOptions) error
}

// getBlobBucket returns the gocloud bucket inside fileIO. This depends on the implementation of iceberg-go, whose IO
// interface has no conditional write, paged listing or upload options.
func getBlobBucket(fileIO iceio.IO) (blobBucket, bool) {
	connection, ok := fileIO.(blobBucket)
	return connection, ok
}

// Bucket is the Store for S3, GCS and Azure. It connects on first use and reuses the connection. An object is complete
// and durable once its upload has finished.
type Bucket struct {
	client *Client
	// prefix is the location of an object without its key, such as s3://name/.
	prefix               string
	loadIO               table.FSysF
	hasVendedCredentials bool

	mu          sync.Mutex
	connection  blobBucket
	connectedAt time.Time
}

// NewBucket returns the bucket that contains location, with the credentials in the client's properties.
func (c *Client) NewBucket(location string) *Bucket {
	return &Bucket{client: c, prefix: getBucketPrefix(location), loadIO: iceio.LoadFSFunc(c.properties, location)}
}

// NewVendedBucket returns the bucket that contains location. loadIO supplies the credentials of a REST catalog.
func (c *Client) NewVendedBucket(location string, loadIO table.FSysF) *Bucket {
	return &Bucket{client: c, prefix: getBucketPrefix(location), loadIO: loadIO, hasVendedCredentials: true}
}

func getBucketPrefix(location string) string {
	scheme, bucketAndKey, _ := strings.Cut(location, "://")
	bucketName, _, _ := strings.Cut(bucketAndKey, "/")
	return scheme + "://" + bucketName + "/"
}

// SelectStore returns a LocalStore if location is local, and otherwise b.
func (b *Bucket) SelectStore(location string) Store {
	if IsLocal(location) {
		return LocalStore{}
	}
	return b
}

// resolveLocation returns the connection and the object key for location.
func (b *Bucket) resolveLocation(location string) (_ blobBucket, key string, err error) {
	key, isInBucket := strings.CutPrefix(location, b.prefix)
	if !isInBucket {
		return nil, "", fatal.New(fatal.TableIncompatible,
			fmt.Errorf("the location is outside the bucket %s", b.prefix),
			"All files of a table must be in one bucket: rewrite them into the table's location.")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.connection == nil || (b.hasVendedCredentials && time.Since(b.connectedAt) > vendedCredentialsTTL) {
		err = b.connectLocked()
	}
	return b.connection, key, err
}

func (b *Bucket) connectLocked() error {
	// Google's token source ignores the context of a request, so its HTTP client needs the timeout.
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: b.client.timeout})
	// The session is not canceled, because an SDK client retains its context to refresh its tokens.
	session := b.client.startSession(ctx)
	return session.runStep(func() error {
		fileIO, err := b.loadIO(session.ctx)
		if connection, ok := getBlobBucket(fileIO); ok {
			b.connection = connection
			b.connectedAt = time.Now()
		} else if err == nil {
			err = fmt.Errorf("%s is not a supported object store", b.prefix)
		}
		return err
	})
}

// objectRequest is one request for the object or the prefix that key names.
type objectRequest func(ctx context.Context, connection blobBucket, key string) error

// runRequest returns fs.ErrNotExist only if the store responded that the object at location does not exist.
func (b *Bucket) runRequest(ctx context.Context, operation, location string, request objectRequest) error {
	connection, key, err := b.resolveLocation(location)
	if err == nil {
		err = b.client.RunRequest(ctx, func(ctx context.Context) error { return request(ctx, connection, key) })
	}
	switch {
	case err == nil:
	case operation != "list" && isObjectAbsent(err):
		err = fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	case errors.Is(err, fs.ErrNotExist): // The missing file is a credentials file, not the object.
		err = errors.New(err.Error())
	}
	return wrapPathError(operation, location, err)
}

func wrapPathError(operation, location string, err error) error {
	if err == nil || fatal.IsFatal(err) {
		return fatal.PrefixCause(operation+" "+location, err)
	}
	return &fs.PathError{Op: operation, Path: location, Err: err}
}

// CheckListAccess lists one object in directory, to detect a wrong address, bucket or credential at startup.
func (b *Bucket) CheckListAccess(ctx context.Context, directory string) error {
	err := b.runRequest(ctx, "list", directory+"/", func(ctx context.Context, connection blobBucket, key string) error {
		_, _, err := connection.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: key})
		return err
	})
	const remedy = "check that the bucket exists, and the store's address and credentials"
	if fatalErr, ok := errors.AsType[*fatal.Error](err); ok {
		return fatal.New(fatalErr.Reason, fatalErr.Cause, "First "+remedy+".")
	}
	if err != nil {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return nil
}

// ListFiles implements Store.
func (b *Bucket) ListFiles(ctx context.Context, directory string) ([]FileInfo, error) {
	return b.ListPrefix(ctx, directory+"/")
}

// ListPrefix returns the objects whose location starts with prefix.
func (b *Bucket) ListPrefix(ctx context.Context, prefix string) (files []FileInfo, err error) {
	for pageToken := blob.FirstPageToken; err == nil && len(pageToken) > 0; {
		err = b.runRequest(ctx, "list", prefix,
			func(ctx context.Context, connection blobBucket, key string) (err error) {
				var page []*blob.ListObject
				page, pageToken, err = connection.ListPage(ctx, pageToken, listPageSize, &blob.ListOptions{Prefix: key})
				for _, object := range page {
					// A store with a hierarchical namespace lists each directory as an empty object.
					if object.Size > 0 {
						files = append(files, FileInfo{b.prefix + object.Key, object.Size, object.ModTime})
					}
				}
				return err
			})
	}
	return files, err
}

// ReadFile returns the content of an object.
func (b *Bucket) ReadFile(ctx context.Context, location string) (content []byte, err error) {
	err = b.runRequest(ctx, "read", location, func(ctx context.Context, connection blobBucket, key string) (err error) {
		content, err = connection.ReadAll(ctx, key)
		return err
	})
	return content, err
}

// Remove deletes an object if it exists.
func (b *Bucket) Remove(ctx context.Context, location string) error {
	err := b.runRequest(ctx, "remove", location, func(ctx context.Context, connection blobBucket, key string) error {
		return connection.Delete(ctx, key)
	})
	return IgnoreNotExist(err)
}

// WriteFile creates or replaces an object.
func (b *Bucket) WriteFile(ctx context.Context, location string, content []byte) error {
	return b.PutObject(ctx, location, content, true)
}

// PutObject writes an object. It returns fs.ErrExist if the object exists and overwrite is false.
func (b *Bucket) PutObject(ctx context.Context, location string, content []byte, overwrite bool) error {
	return b.runRequest(ctx, "write", location, func(ctx context.Context, connection blobBucket, key string) error {
		options := newUploadOptions()
		options.IfNotExist = !overwrite
		err := connection.WriteAll(ctx, key, content, options)
		if !overwrite && gcerrors.Code(err) == gcerrors.FailedPrecondition {
			return fs.ErrExist
		}
		return err
	})
}
