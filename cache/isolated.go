package cache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// IsolateState replaces the persistent caches, for the rest of the process, with caches that write only to memory. A
// kyma_state cache starts empty, and a file cache starts with the files in its directory. The test command calls it.
func IsolateState() {
	service.MustRegisterCache("kyma_state", newStateSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.Cache, error) {
			return &isolatedCache{}, nil
		})
	service.MustRegisterCache("file", service.NewConfigSpec().Field(service.NewStringField("directory")),
		func(parsedConfig *service.ParsedConfig, _ *service.Resources) (service.Cache, error) {
			directory, err := parsedConfig.FieldString("directory")
			return &isolatedCache{directory: filepath.Clean(directory)}, err
		})
}

// isolatedCache is a cache in memory. It ignores TTLs.
type isolatedCache struct {
	// directory, unless it is empty, has a file with the initial value of each key.
	directory string
	// entries maps a key to its cacheEntry.
	entries sync.Map
	// addMutex makes Add atomic.
	addMutex sync.Mutex
}

type cacheEntry struct {
	value     []byte
	isDeleted bool
}

func (c *isolatedCache) Get(_ context.Context, key string) ([]byte, error) {
	entry, found := c.entries.Load(key)
	if found && !entry.(cacheEntry).isDeleted {
		return entry.(cacheEntry).value, nil
	}
	if found || c.directory == "" {
		return nil, service.ErrKeyNotFound
	}
	value, err := os.ReadFile(filepath.Join(c.directory, key))
	if errors.Is(err, os.ErrNotExist) {
		return nil, service.ErrKeyNotFound
	}
	return value, err
}

func (c *isolatedCache) Set(_ context.Context, key string, value []byte, _ *time.Duration) error {
	c.entries.Store(key, cacheEntry{value: append([]byte{}, value...)})
	return nil
}

func (c *isolatedCache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	c.addMutex.Lock()
	defer c.addMutex.Unlock()
	_, err := c.Get(ctx, key)
	if errors.Is(err, service.ErrKeyNotFound) {
		return c.Set(ctx, key, value, ttl)
	} else if err != nil {
		return err
	}
	return service.ErrKeyAlreadyExists
}

func (c *isolatedCache) Delete(_ context.Context, key string) error {
	c.entries.Store(key, cacheEntry{isDeleted: true})
	return nil
}

func (*isolatedCache) Close(context.Context) error { return nil }
