package objectstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
)

// A Parquet reader makes thousands of small reads, and the latency of one request equals the transfer time of about
// one megabyte. Objects are therefore read in blocks, through an LRU cache.
const (
	blockSize       = 2 << 20
	maxCachedBlocks = 16
)

// objectFile is an open object. It also implements fs.FileInfo.
type objectFile struct {
	*io.SectionReader
	location string
}

// Open opens an object for reading, and fetches its first block.
func (b *Bucket) Open(ctx context.Context, location string) (iceio.File, error) {
	reader := &blockReader{ctx: ctx, bucket: b, location: location}
	if _, err := reader.readToBlockEnd(0); err != nil {
		return nil, err
	}
	return objectFile{SectionReader: io.NewSectionReader(reader, 0, reader.objectSize), location: location}, nil
}

func (f objectFile) Close() error               { return nil }
func (f objectFile) Stat() (fs.FileInfo, error) { return f, nil }
func (f objectFile) Name() string               { return path.Base(f.location) }
func (f objectFile) Mode() fs.FileMode          { return 0 }
func (f objectFile) ModTime() time.Time         { return time.Time{} }
func (f objectFile) IsDir() bool                { return false }
func (f objectFile) Sys() any                   { return nil }

// DownloadFile copies the object at location to a new file at outputPath. It returns io.ErrUnexpectedEOF if the size
// of the object is not expectedSize.
func (b *Bucket) DownloadFile(ctx context.Context, location string, expectedSize int64, outputPath string) error {
	output, err := os.OpenFile(outputPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	reader := &blockReader{ctx: ctx, bucket: b, location: location}
	return errors.Join(reader.copyBlocks(output, expectedSize), output.Close())
}

// blockReader is an io.ReaderAt for one object.
type blockReader struct {
	ctx      context.Context
	bucket   *Bucket
	location string

	mu         sync.Mutex
	objectSize int64
	// cachedBlocks is ordered from the least to the most recently used.
	cachedBlocks []objectBlock
}

type objectBlock struct {
	offset  int64
	content []byte
}

func (r *blockReader) ReadAt(buffer []byte, offset int64) (n int, _ error) {
	for n < len(buffer) {
		content, err := r.readToBlockEnd(offset + int64(n))
		if err != nil {
			return n, err
		}
		if len(content) == 0 {
			return n, io.EOF
		}
		n += copy(buffer[n:], content)
	}
	return n, nil
}

// readToBlockEnd returns the bytes from offset to the end of the block that contains offset.
func (r *blockReader) readToBlockEnd(offset int64) (_ []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	block := objectBlock{offset: offset - offset%blockSize}
	cacheIndex := slices.IndexFunc(r.cachedBlocks, func(cachedBlock objectBlock) bool {
		return cachedBlock.offset == block.offset
	})
	if cacheIndex >= 0 {
		block = r.cachedBlocks[cacheIndex]
		r.cachedBlocks = slices.Delete(r.cachedBlocks, cacheIndex, cacheIndex+1)
	} else if block.content, err = r.fetchBlock(block.offset); err != nil {
		return nil, err
	} else if len(r.cachedBlocks) == maxCachedBlocks {
		r.cachedBlocks = slices.Delete(r.cachedBlocks, 0, 1)
	}
	r.cachedBlocks = append(r.cachedBlocks, block)
	return block.content[min(int(offset-block.offset), len(block.content)):], nil
}

// copyBlocks writes the object to w, and bypasses the cache.
func (r *blockReader) copyBlocks(w io.Writer, expectedSize int64) error {
	for offset := int64(0); offset < expectedSize; offset += blockSize {
		content, err := r.fetchBlock(offset)
		if err != nil {
			return err
		}
		if r.objectSize != expectedSize {
			return wrapPathError("read", r.location, io.ErrUnexpectedEOF)
		}
		if _, err := w.Write(content); err != nil {
			return err
		}
	}
	return nil
}

// fetchBlock downloads the block that starts at offset, and sets objectSize.
func (r *blockReader) fetchBlock(offset int64) (content []byte, err error) {
	err = r.bucket.runRequest(r.ctx, "read", r.location,
		func(ctx context.Context, connection blobBucket, key string) error {
			body, err := connection.NewRangeReader(ctx, key, offset, blockSize, nil)
			if err != nil {
				return err
			}
			defer body.Close()
			r.objectSize = body.Size()
			content = make([]byte, max(0, min(blockSize, r.objectSize-offset)))
			_, err = io.ReadFull(body, content)
			return err
		})
	return content, err
}
