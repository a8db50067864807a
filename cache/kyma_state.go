// Package cache adds the kyma_state cache to Benthos.
package cache

import (
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/connect/fields"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

func newStateSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("A durable, atomic cache that is stored in the warehouse.").
		Description("Stores the checkpoints of `mongo_cdc` and the schemas of `schema_evolve` together with the " +
			"tables, so that they are retained or deleted together. The entries are in the database of a SQLite or " +
			"PostgreSQL catalog, and otherwise in the warehouse. Each write is durable before it returns. If only " +
			"`warehouse` is set, the other fields are inherited from the `kyma_extent` with the same `warehouse`.").
		Fields(fields.NewWarehouseFields()...)
}

func init() { service.MustRegisterCache("kyma_state", newStateSpec(), newStateCache) }

func newStateCache(parsedConfig *service.ParsedConfig, _ *service.Resources) (service.Cache, error) {
	reader := fields.Reader{Config: parsedConfig}
	config := reader.ReadWarehouse()
	return &stateCache{config: config}, reader.Err
}

// stateCache opens the warehouse on first use, because Benthos may build a cache twice and does not always close it.
type stateCache struct {
	config    warehouse.Config
	mu        sync.Mutex
	warehouse *warehouse.Warehouse
}

func (c *stateCache) getStore(ctx context.Context) (_ kvstore.Store, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warehouse == nil {
		if c.warehouse, err = c.config.Create(ctx); err != nil {
			return kvstore.Store{}, fatal.PrefixCause("kyma_state", err)
		}
	}
	return c.warehouse.StateStore(), nil
}

func (c *stateCache) Get(ctx context.Context, key string) ([]byte, error) {
	store, err := c.getStore(ctx)
	if err != nil {
		return nil, err
	}
	value, found, err := store.Get(ctx, key)
	if err == nil && !found {
		err = service.ErrKeyNotFound
	}
	return value, err
}

func (c *stateCache) Set(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	return c.putValue(ctx, key, value, ttl, true)
}

func (c *stateCache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	return c.putValue(ctx, key, value, ttl, false)
}

func (c *stateCache) putValue(ctx context.Context, key string, value []byte, ttl *time.Duration, overwrite bool) error {
	store, err := c.getStore(ctx)
	if err != nil {
		return err
	}
	isStored, err := store.Put(ctx, key, value, ttl, overwrite)
	if err == nil && !isStored {
		err = service.ErrKeyAlreadyExists
	}
	return err
}

func (c *stateCache) Delete(ctx context.Context, key string) error {
	store, err := c.getStore(ctx)
	if err != nil {
		return err
	}
	return store.Delete(ctx, key)
}

func (c *stateCache) Close(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.warehouse == nil {
		return nil
	}
	openedWarehouse := c.warehouse
	c.warehouse = nil
	return openedWarehouse.Close()
}
