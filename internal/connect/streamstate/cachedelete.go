package streamstate

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Delete removes key, if it exists.
func (c Cache) Delete(ctx context.Context, key string) error {
	_, found, err := c.Get(ctx, key) // The file cache fails to delete a key that it lacks.
	if !found {
		return err
	}
	accessErr := c.resources.AccessCache(ctx, c.label, func(cache service.Cache) { err = cache.Delete(ctx, key) })
	return errors.Join(accessErr, err)
}
