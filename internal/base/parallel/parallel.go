// Package parallel processes the elements of a slice concurrently.
package parallel

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// ForEach calls process on each of items, in at most limit goroutines. It cancels their context after the first error.
func ForEach[T any](ctx context.Context, limit int, items []T, process func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return process(ctx, item)
		})
	}
	return group.Wait()
}
