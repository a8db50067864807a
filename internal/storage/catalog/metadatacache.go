package catalog

import (
	"context"
	"hash/maphash"
	"io"
	"runtime"
	"sync"
	"weak"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

var contentHashSeed = maphash.MakeSeed()

// metadataFile is the parsed content of a metadata file.
type metadataFile struct {
	location string
	metadata table.Metadata
	// contentHash is set only for a file that this process wrote.
	contentHash uint64
}

// metadataCache avoids parsing the metadata files that this process wrote. Its references are weak, so it retains only
// the metadata that a Table retains. It is safe for concurrent use.
type metadataCache struct {
	// files maps a location to a weak.Pointer[metadataFile].
	files sync.Map
}

// addFile records that the new file at location has content, which is the JSON form of metadata.
func (c *metadataCache) addFile(location string, content []byte, metadata table.Metadata) *metadataFile {
	file := &metadataFile{location: location, metadata: metadata, contentHash: maphash.Bytes(contentHashSeed, content)}
	c.files.Store(location, weak.Make(file))
	runtime.AddCleanup(file, func(location string) { c.files.Delete(location) }, location)
	return file
}

// readFile returns the metadata at location. It also reads a cached file, to detect that it is missing or changed.
func (c *metadataCache) readFile(
	ctx context.Context, store objectstore.Store, identifier table.Identifier, location string,
) (*metadataFile, error) {
	var file *metadataFile
	if pointer, ok := c.files.Load(location); ok {
		file = pointer.(weak.Pointer[metadataFile]).Value()
	}
	if file != nil {
		contentHash, err := hashFile(ctx, store, location)
		if err != nil {
			return nil, err
		}
		if contentHash == file.contentHash {
			return file, nil
		}
	}
	icebergTable, err := table.NewFromLocation(ctx, identifier, location, newIOLoader(store), nil)
	if err != nil {
		return nil, err
	}
	return &metadataFile{location: location, metadata: icebergTable.Metadata()}, nil
}

func hashFile(ctx context.Context, store objectstore.Store, location string) (uint64, error) {
	file, err := store.Open(ctx, location)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return maphash.Bytes(contentHashSeed, content), err
}
