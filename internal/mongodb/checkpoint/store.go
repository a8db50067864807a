package checkpoint

import (
	"context"
	"encoding/json"
	"net/url"
)

// Store is the key-value store that checkpoint_cache names.
type Store interface {
	Get(ctx context.Context, key string) (value []byte, found bool, err error)
	Set(ctx context.Context, key string, value []byte) error
}

// keyPrefix is the prefix of the key of every checkpoint.
const keyPrefix = "mongo_cdc."

// BuildKey returns the store key of the checkpoint of database. checkpointKey is the config field checkpoint_key.
// snapshot: only has a separate checkpoint, which isSnapshotOnly selects.
func BuildKey(checkpointKey, database string, isSnapshotOnly bool) string {
	key := keyPrefix + url.QueryEscape(checkpointKey) + "." + url.QueryEscape(database)
	if isSnapshotOnly {
		return key + ".only"
	}
	return key
}

// InventoryKeyPrefix precedes the percent-encoded checkpoint_key in the key of an Inventory.
const InventoryKeyPrefix = "inventory."

func buildInventoryKey(checkpointKey string) string {
	return InventoryKeyPrefix + url.QueryEscape(checkpointKey)
}

func buildResyncKey(checkpointKey string) string { return "resync." + url.QueryEscape(checkpointKey) }

func saveJSON(ctx context.Context, store Store, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return store.Set(ctx, key, encoded)
}
