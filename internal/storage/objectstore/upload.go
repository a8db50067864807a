package objectstore

import (
	"context"
	"io"

	iceio "github.com/apache/iceberg-go/io"
	"gocloud.dev/blob"
)

// uploadPartSize is the minimum part size of an S3 multipart upload. An upload buffers a few parts in memory.
const uploadPartSize = 5 << 20

func newUploadOptions() *blob.WriterOptions {
	return &blob.WriterOptions{BufferSize: uploadPartSize, MaxConcurrency: 2, ContentType: "application/octet-stream"}
}

// Create starts an upload. The object exists once Close has succeeded.
func (b *Bucket) Create(ctx context.Context, location string) (iceio.FileWriter, error) {
	connection, key, err := b.resolveLocation(location)
	if err != nil {
		return nil, wrapPathError("create", location, err)
	}
	session := b.client.startSession(ctx)
	writer, err := connection.NewWriter(session.ctx, key, newUploadOptions())
	if err != nil {
		session.cancel(nil)
		return nil, wrapPathError("create", location, b.client.redactor.RedactError(err))
	}
	return &objectWriter{session: session, location: location, writer: writer}, nil
}

// objectWriter uploads an object. The request timeout applies to each part.
type objectWriter struct {
	session  requestSession
	location string
	writer   *blob.Writer
	writeErr error
}

func (w *objectWriter) Write(content []byte) (n int, _ error) {
	for n < len(content) && w.writeErr == nil {
		w.writeErr = w.session.runStep(func() error {
			byteCount, err := w.writer.Write(content[n:min(len(content), n+uploadPartSize)])
			n += byteCount
			return err
		})
	}
	return n, wrapPathError("write", w.location, w.writeErr)
}

func (w *objectWriter) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{w}, r)
}

func (w *objectWriter) Close() error {
	defer w.session.cancel(nil)
	if w.writeErr != nil {
		w.session.cancel(nil) // This aborts the upload, so that no partial object is created.
	}
	err := w.session.runStep(w.writer.Close)
	if w.writeErr != nil {
		err = w.writeErr
	}
	return wrapPathError("write", w.location, err)
}
