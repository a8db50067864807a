package streamstate

import (
	"context"
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Cache accesses a Benthos cache resource by its label.
type Cache struct {
	resources *service.Resources
	label     string
}

// NewCache returns the cache resource with that label, or an error if there is none.
func NewCache(resources *service.Resources, label string) (Cache, error) {
	if !resources.HasCache(label) {
		return Cache{}, fmt.Errorf("no cache is labeled %q: "+
			"add cache_resources: [{label: %s, kyma_state: {warehouse: ./warehouse}}]", label, label)
	}
	return Cache{resources, label}, nil
}

// Get returns the value under key, and whether there is one.
func (c Cache) Get(ctx context.Context, key string) (value []byte, found bool, err error) {
	accessErr := c.resources.AccessCache(ctx, c.label, func(cache service.Cache) { value, err = cache.Get(ctx, key) })
	if errors.Is(err, service.ErrKeyNotFound) {
		return nil, false, nil
	}
	err = errors.Join(accessErr, err)
	return value, err == nil, err
}

// Set stores value under key.
func (c Cache) Set(ctx context.Context, key string, value []byte) (err error) {
	accessErr := c.resources.AccessCache(ctx, c.label, func(cache service.Cache) {
		err = cache.Set(ctx, key, value, nil)
	})
	return errors.Join(accessErr, err)
}
