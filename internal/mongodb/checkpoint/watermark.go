package checkpoint

import (
	"context"
	"net/url"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// Lister is a store whose entries can be listed by key prefix.
type Lister interface {
	List(ctx context.Context, prefix string) (map[string][]byte, error)
}

// ReadLowWatermarks reads every checkpoint in store, and returns a function that gives the low watermark of a
// namespace: the LSN up to which every change is acknowledged, and below which no snapshot in progress emits a row.
// The low watermark is "" if it is unknown.
//
// Checkpoints do not record which table a pipeline writes, so the result is the minimum over all pipelines that read
// the namespace's database.
func ReadLowWatermarks[S Lister](ctx context.Context, store S) (func(namespace string) string, error) {
	entries, err := store.List(ctx, keyPrefix)
	checkpointsByDatabase := map[string][]*Checkpoint{}
	for key, encoded := range entries {
		dotIndex := strings.LastIndexByte(key, '.')
		database, err := url.QueryUnescape(key[dotIndex+1:])
		if err != nil || dotIndex < len(keyPrefix) {
			continue
		}
		checkpoint, err := Parse(encoded)
		if err != nil {
			checkpoint = New()
		}
		checkpointsByDatabase[database] = append(checkpointsByDatabase[database], checkpoint)
	}
	return func(qualifiedName string) (lowWatermark string) {
		namespace := change.ParseNamespace(qualifiedName)
		for i, checkpoint := range checkpointsByDatabase[namespace.Database] {
			lsn := checkpoint.getLowWatermark(namespace.Collection)
			if i == 0 || lsn < lowWatermark {
				lowWatermark = lsn
			}
		}
		return lowWatermark
	}, err
}

func (c *Checkpoint) getLowWatermark(name string) string {
	if collection := c.Collections[name]; collection != nil && collection.Snapshot != nil {
		return min(c.Token, collection.Snapshot.LSN)
	}
	return c.Token
}
