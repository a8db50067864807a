package objectstore

import (
	"context"
	"errors"
	"io"
)

// ReadFile returns the content of a small file.
func ReadFile(ctx context.Context, store Store, location string) ([]byte, error) {
	if bucket, isRemote := store.(*Bucket); isRemote {
		return bucket.ReadFile(ctx, location)
	}
	file, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return content, err
}

// CopyFile copies a file of size bytes with bounded memory. It returns io.ErrUnexpectedEOF if the source has another
// size. After an error, the target is absent or is not size bytes long.
func CopyFile(
	ctx context.Context, source Store, sourceLocation string, target Store, targetLocation string, size int64,
) error {
	uploadCtx, abortUpload := context.WithCancel(ctx)
	defer abortUpload()
	output, err := target.Create(uploadCtx, targetLocation)
	if err != nil {
		return err
	}
	if err := streamFile(ctx, source, sourceLocation, size, output); err != nil {
		abortUpload()
		_ = output.Close()
		return err
	}
	return output.Close()
}

func streamFile(ctx context.Context, store Store, location string, size int64, output io.Writer) error {
	if bucket, isRemote := store.(*Bucket); isRemote {
		reader := &blockReader{ctx: ctx, bucket: bucket, location: location}
		return reader.copyBlocks(output, size)
	}
	file, err := store.Open(ctx, location)
	if err != nil {
		return err
	}
	byteCount, err := io.Copy(output, file)
	if err == nil && byteCount != size {
		err = wrapPathError("read", location, io.ErrUnexpectedEOF)
	}
	return errors.Join(err, file.Close())
}
