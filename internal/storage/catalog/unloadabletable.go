package catalog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// listingTTL is how long IsTableUnloadable reuses the listing of a namespace. A check of N absent tables would
// otherwise list that namespace N times.
const listingTTL = 10 * time.Second

// listingCache has the latest listing of each namespace.
type listingCache struct {
	// mu is held during a request, so that concurrent callers share its result.
	mu          sync.Mutex
	byNamespace map[string]cachedListing
}

type cachedListing struct {
	identifiers []table.Identifier
	expiresAt   time.Time
}

// IsTableUnloadable reports whether the catalog lists a table for which LoadTable has returned ErrNoTable. A REST
// catalog responds in that way if the table's metadata file is missing. The result is false if the catalog denies the
// listing, and can be false for a table that was created within listingTTL.
func (c *Catalog) IsTableUnloadable(ctx context.Context, identifier table.Identifier) (bool, error) {
	if c.kind != REST {
		return false, nil
	}
	if isListed, err := c.isTableListed(ctx, identifier, true); !isListed {
		return false, err
	}
	// The table may have been created since the caller's load, or dropped since the cached listing.
	if _, err := c.LoadTable(ctx, identifier); !errors.Is(err, ErrNoTable) {
		return false, err
	}
	return c.isTableListed(ctx, identifier, false)
}

// isTableListed returns false if the namespace does not exist, or if the catalog denies its listing.
func (c *Catalog) isTableListed(ctx context.Context, identifier table.Identifier, allowsCached bool) (bool, error) {
	c.listings.mu.Lock()
	defer c.listings.mu.Unlock()
	listing := c.listings.byNamespace[identifier[0]]
	if !allowsCached || time.Now().After(listing.expiresAt) {
		identifiers, err := c.ListTables(ctx, identifier[:1])
		if err != nil && !errors.Is(err, ErrNoNamespace) && !objectstore.IsDenied(err) {
			return false, err
		}
		listing = cachedListing{identifiers: identifiers, expiresAt: time.Now().Add(listingTTL)}
		c.listings.byNamespace[identifier[0]] = listing
	}
	isMatch := func(listed table.Identifier) bool { return slices.Equal(listed, identifier) }
	return slices.ContainsFunc(listing.identifiers, isMatch), nil
}
