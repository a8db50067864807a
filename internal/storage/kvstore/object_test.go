package kvstore

import (
	"context"
	"strings"
	"testing"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/io/gocloud/blobfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gocloud.dev/blob/memblob"

	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

const testRoot = "mem://bucket/warehouse"

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// newMemoryStore returns a Store whose objects are in memory.
func newMemoryStore(t *testing.T) (Store, *objectBackend) {
	client, err := objectstore.NewClient(t.Context(), testRoot, nil, objectstore.Redactor{})
	require.NoError(t, err)
	memoryBucket := memblob.OpenBucket(nil)
	t.Cleanup(func() { assert.NoError(t, memoryBucket.Close()) })
	bucket := client.NewVendedBucket(testRoot, func(ctx context.Context) (iceio.IO, error) {
		return blobfs.New(ctx, memoryBucket, blobfs.DefaultObjectLocationExtractor("bucket", "mem")), nil
	})
	store := NewObjectStore(client, bucket, testRoot)
	return store, store.backend.(*objectBackend)
}

func TestObjectStoreListsUnexpiredEntriesByExactPrefix(t *testing.T) {
	store, _ := newMemoryStore(t)
	longKey := "a." + strings.Repeat("x", 2*maxKeyPrefixLength)
	// The object names of a.b and a_b have the same prefix.
	for key, ttl := range map[string]*time.Duration{
		"a.b": nil, "a_b": nil, "a.expired": new(-time.Hour), "a.unexpired": new(time.Hour), longKey: nil,
	} {
		_, err := store.Put(t.Context(), key, []byte("value"), ttl, true)
		require.NoError(t, err)
	}
	actual, err := store.List(t.Context(), "a.")
	require.NoError(t, err)
	value := []byte("value")
	assert.Equal(t, map[string][]byte{"a.b": value, "a.unexpired": value, longKey: value}, actual)
}

func TestObjectStorePutWithoutOverwriteReplacesOnlyExpiredEntry(t *testing.T) {
	store, _ := newMemoryStore(t)
	_, err := store.Put(t.Context(), "key", []byte("expired"), new(-time.Hour), true)
	require.NoError(t, err)
	isStored, err := store.Put(t.Context(), "key", []byte("first"), nil, false)
	require.NoError(t, err)
	assert.True(t, isStored)
	isStored, err = store.Put(t.Context(), "key", []byte("second"), nil, false)
	require.NoError(t, err)
	assert.False(t, isStored)

	value, _, err := store.Get(t.Context(), "key")
	require.NoError(t, err)
	assert.Equal(t, "first", string(value))
}

func TestObjectStoreRejectsUnreadableEntry(t *testing.T) {
	for name, testCase := range map[string]struct{ content, expectedError string }{
		"later format":   {`{"format": 2}`, "upgrade kyma-connect"},
		"truncated JSON": {`{"form`, "checkpoint_corrupt"},
		"no format":      {`{}`, "checkpoint_corrupt"},
	} {
		t.Run(name, func(t *testing.T) {
			store, backend := newMemoryStore(t)
			location := backend.getLocation("key")
			require.NoError(t, backend.bucket.WriteFile(t.Context(), location, []byte(testCase.content)))
			_, _, err := store.Get(t.Context(), "key")
			require.ErrorContains(t, err, testCase.expectedError)
		})
	}
}
