package kvstore

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

const (
	// stateDirectory cannot collide with the directory of a table, which has a digest if its name has a hyphen.
	stateDirectory = "kyma-state"
	// maxKeyPrefixLength is the number of key bytes in the name of an object. Some stores limit names to 255 bytes.
	maxKeyPrefixLength = 160
	// gcsWriteInterval is the rate limit of Cloud Storage for writes to one object.
	gcsWriteInterval = time.Second
)

// objectBackend stores each entry in one object, which an object store replaces atomically. Namespace properties are
// not an alternative: Glue rewrites all of them for each change, and REST servers limit their length or discard them.
type objectBackend struct {
	bucket    *objectstore.Bucket
	directory string
	// minWriteInterval is the minimum time between two writes of one key.
	minWriteInterval time.Duration
	// lastWriteTimes maps a key to the time of its last write.
	lastWriteTimes sync.Map
}

// objectEntry is the content of an object.
type objectEntry struct {
	FormatVersion   int    `json:"format"`
	Key             []byte `json:"key"`
	Value           []byte `json:"value"`
	ExpiresAtMillis *int64 `json:"expires_ms,omitempty"`
}

// isLive reports whether e exists and has not expired.
func (e *objectEntry) isLive() bool {
	return e != nil && (e.ExpiresAtMillis == nil || *e.ExpiresAtMillis > time.Now().UnixMilli())
}

// NewObjectStore returns a Store in a subdirectory of root, which is a location in bucket.
func NewObjectStore(client *objectstore.Client, bucket *objectstore.Bucket, root string) Store {
	backend := &objectBackend{bucket: bucket, directory: root + "/" + stateDirectory + "/"}
	if strings.HasPrefix(root, "gs:") {
		backend.minWriteInterval = gcsWriteInterval
	}
	return Store{client: client, backend: backend}
}

// getLocationPrefix returns the common prefix of the locations of all keys that start with keyPrefix.
func (b *objectBackend) getLocationPrefix(keyPrefix string) string {
	namePrefix := []byte(keyPrefix[:min(len(keyPrefix), maxKeyPrefixLength)])
	for i, char := range namePrefix {
		if lowercase := char | 0x20; (lowercase < 'a' || lowercase > 'z') && (char < '0' || char > '9') {
			namePrefix[i] = '_'
		}
	}
	return b.directory + string(namePrefix)
}

func (b *objectBackend) getLocation(key string) string {
	digest := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s-%x.json", b.getLocationPrefix(key), digest[:16])
}

// readEntry returns nil if there is no object at location.
func (b *objectBackend) readEntry(ctx context.Context, location string) (*objectEntry, error) {
	content, err := b.bucket.ReadFile(ctx, location)
	if err != nil {
		return nil, objectstore.IgnoreNotExist(err)
	}
	var entry objectEntry
	if json.Unmarshal(content, &entry) != nil || entry.FormatVersion == 0 {
		return nil, fatal.New(fatal.CheckpointCorrupt, fmt.Errorf("the state object %s is corrupt", location),
			"Restore it, or delete it to reset that state.")
	}
	return &entry, fatal.PrefixCause("read "+location, CheckFormatVersion(entry.FormatVersion))
}

func (b *objectBackend) getValue(ctx context.Context, key string) ([]byte, bool, error) {
	entry, err := b.readEntry(ctx, b.getLocation(key))
	if err != nil || !entry.isLive() {
		return nil, false, err
	}
	return entry.Value, true, nil
}

// putValue without overwrite is atomic only for an absent key. Concurrent writers of an expired key may all succeed.
func (b *objectBackend) putValue(
	ctx context.Context, key string, value []byte, expiresAtMillis *int64, overwrite bool,
) (bool, error) {
	location := b.getLocation(key)
	if !overwrite {
		existingEntry, err := b.readEntry(ctx, location)
		if err != nil || existingEntry.isLive() {
			return false, err
		}
		overwrite = existingEntry != nil
	}
	content, err := json.Marshal(objectEntry{FormatVersion, []byte(key), value, expiresAtMillis})
	if err != nil {
		return false, err
	}
	if b.minWriteInterval > 0 {
		if lastWriteTime, ok := b.lastWriteTimes.Load(key); ok {
			time.Sleep(b.minWriteInterval - time.Since(lastWriteTime.(time.Time)))
		}
		defer func() { b.lastWriteTimes.Store(key, time.Now()) }()
	}
	err = b.bucket.PutObject(ctx, location, content, overwrite)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

func (b *objectBackend) listEntries(ctx context.Context, prefix string) (map[string][]byte, error) {
	return b.listMatchingEntries(ctx, prefix, (*objectEntry).isLive)
}

// listMatchingEntries returns the entries whose keys start with prefix, and for which predicate is true.
func (b *objectBackend) listMatchingEntries(
	ctx context.Context, prefix string, predicate func(*objectEntry) bool,
) (map[string][]byte, error) {
	files, err := b.bucket.ListPrefix(ctx, b.getLocationPrefix(prefix))
	if err != nil {
		return nil, err
	}
	entries := make([]*objectEntry, len(files))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(objectstore.MaxParallelReads)
	for i, file := range files {
		readers.Go(func() (err error) {
			entries[i], err = b.readEntry(ctx, file.Location)
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	valuesByKey := map[string][]byte{}
	for _, entry := range entries {
		if entry != nil && predicate(entry) && strings.HasPrefix(string(entry.Key), prefix) {
			valuesByKey[string(entry.Key)] = entry.Value
		}
	}
	return valuesByKey, nil
}

func (b *objectBackend) deleteEntry(ctx context.Context, key string) error {
	return b.bucket.Remove(ctx, b.getLocation(key))
}
