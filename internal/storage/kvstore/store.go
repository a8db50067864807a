// Package kvstore is the durable key-value store for the state of pipelines, such as checkpoints and schemas. The
// entries are in a SQL table, or in objects if the catalog has no database.
package kvstore

import (
	"context"
	"fmt"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// FormatVersion is the stored format of the state objects, and of the database that contains the state table.
const FormatVersion = 1

// CheckFormatVersion returns a fatal.Error if version is later than FormatVersion.
func CheckFormatVersion(version int) error {
	if version > FormatVersion {
		return fatal.New(fatal.TableIncompatible,
			fmt.Errorf("the stored data has format %d; upgrade kyma-connect, which reads format %d",
				version, FormatVersion),
			"A later release wrote it.")
	}
	return nil
}

// Store is a key-value store. Each write is atomic, and durable before it returns.
type Store struct {
	client  *objectstore.Client
	backend storeBackend
}

// storeBackend is a sqlBackend or an objectBackend.
type storeBackend interface {
	getValue(ctx context.Context, key string) (value []byte, found bool, err error)
	// putValue takes the expiry time in Unix milliseconds, or nil for an entry that does not expire.
	putValue(ctx context.Context, key string, value []byte, expiresAtMillis *int64, overwrite bool) (bool, error)
	listEntries(ctx context.Context, prefix string) (map[string][]byte, error)
	listPermanentEntries(ctx context.Context) (map[string][]byte, error)
	deleteEntry(ctx context.Context, key string) error
}

// Get returns the value of key, and whether key exists.
func (s Store) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	err = s.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		value, found, err = s.backend.getValue(ctx, key)
		return err
	})
	return value, found, wrapError("read", err)
}

// Put sets the value of key. The entry does not expire if ttl is nil. If overwrite is false and key has an unexpired
// value, Put changes nothing and returns false.
func (s Store) Put(
	ctx context.Context, key string, value []byte, ttl *time.Duration, overwrite bool,
) (isStored bool, err error) {
	var expiresAtMillis *int64
	if ttl != nil {
		expiresAtMillis = new(time.Now().Add(*ttl).UnixMilli())
	}
	err = s.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		isStored, err = s.backend.putValue(ctx, key, value, expiresAtMillis, overwrite)
		return err
	})
	return isStored, wrapError("write", err)
}

// List returns the unexpired entries whose keys start with prefix. An empty prefix selects all of them.
func (s Store) List(ctx context.Context, prefix string) (entries map[string][]byte, err error) {
	err = s.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		entries, err = s.backend.listEntries(ctx, prefix)
		return err
	})
	return entries, wrapError("list", err)
}

// Delete removes key.
func (s Store) Delete(ctx context.Context, key string) error {
	err := s.client.RunRequest(ctx, func(ctx context.Context) error { return s.backend.deleteEntry(ctx, key) })
	return wrapError("delete", err)
}

// wrapError omits the key, because a config may derive keys from document values.
func wrapError(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fatal.PrefixCause("kyma_state: cannot "+operation+" an entry", err)
}
