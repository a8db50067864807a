package kvstore

import "context"

// ListPermanent returns all entries that have no expiry time. It therefore omits every lease.
func (s Store) ListPermanent(ctx context.Context) (entries map[string][]byte, err error) {
	err = s.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		entries, err = s.backend.listPermanentEntries(ctx)
		return err
	})
	return entries, wrapError("list", err)
}

func (b *objectBackend) listPermanentEntries(ctx context.Context) (map[string][]byte, error) {
	return b.listMatchingEntries(ctx, "", func(entry *objectEntry) bool { return entry.ExpiresAtMillis == nil })
}

func (b sqlBackend) listPermanentEntries(ctx context.Context) (map[string][]byte, error) {
	return b.queryEntries(ctx, `SELECT key, value FROM kyma_state WHERE expires_ms IS NULL`)
}
