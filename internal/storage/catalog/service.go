package catalog

import (
	"context"
	"errors"
	"fmt"
	"sync"

	icebergcatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/view"

	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// serviceBackend uses iceberg-go's client for a REST or Glue catalog.
type serviceBackend struct {
	icebergCatalog icebergcatalog.Catalog
	client         *objectstore.Client
	// defaultBucket has the credentials of the config.
	defaultBucket *objectstore.Bucket
	// commitLocks has a *sync.Mutex for each table, which serializes its commits. This avoids conflicts within the
	// process, which SeaweedFS 4.18 does not detect.
	commitLocks sync.Map
}

func (c *Catalog) connectService(ctx context.Context, address string, bucket *objectstore.Bucket) error {
	icebergCatalog, err := newServiceClient(ctx, c.kind, address, c.client.Properties())
	if err != nil {
		return fmt.Errorf("%w; check the catalog's address and credentials", err)
	}
	c.icebergCatalog = icebergCatalog
	c.backend = &serviceBackend{icebergCatalog: icebergCatalog, client: c.client, defaultBucket: bucket}
	return nil
}

func newServiceClient(
	ctx context.Context, kind Kind, address string, properties map[string]string,
) (icebergcatalog.Catalog, error) {
	if kind == Glue {
		return newGlueClient(ctx, properties)
	}
	// The REST client needs no IO registry with the durable file scheme: the server writes the metadata files, and
	// all other local files are written through Table.Store.
	properties["type"] = string(icebergcatalog.REST)
	properties["uri"] = address
	return icebergcatalog.Load(ctx, Name, properties)
}

func (b *serviceBackend) createTable(
	ctx context.Context, identifier table.Identifier, definition TableDefinition,
) (*Table, error) {
	_, err := b.icebergCatalog.CreateTable(ctx, identifier, definition.Schema,
		icebergcatalog.WithLocation(definition.Location), icebergcatalog.WithProperties(definition.Properties))
	if err != nil {
		return nil, err
	}
	return b.loadTable(ctx, identifier)
}

func (b *serviceBackend) loadTable(ctx context.Context, identifier table.Identifier) (*Table, error) {
	icebergTable, err := b.icebergCatalog.LoadTable(ctx, identifier)
	isGlue := b.icebergCatalog.CatalogType() == icebergcatalog.Glue
	if isGlue && err != nil && notIcebergPattern.MatchString(err.Error()) {
		return nil, ErrNotIceberg
	}
	if err != nil {
		return nil, err
	}
	bucket := b.defaultBucket
	if !isGlue {
		bucket = b.client.NewVendedBucket(icebergTable.Location(), icebergTable.FS)
	}
	return &Table{
		metadataLocation: icebergTable.MetadataLocation(),
		metadata:         icebergTable.Metadata(),
		bucket:           bucket,
		sendCommit:       b.newCommitFunc(identifier),
	}, nil
}

func (b *serviceBackend) newCommitFunc(identifier table.Identifier) commitFunc {
	return func(
		ctx context.Context, requirements []table.Requirement, updates []table.Update,
	) (table.Metadata, string, error) {
		commitLock, _ := b.commitLocks.LoadOrStore([2]string(identifier), &sync.Mutex{})
		commitLock.(*sync.Mutex).Lock()
		defer commitLock.(*sync.Mutex).Unlock()
		return b.icebergCatalog.CommitTable(ctx, identifier, requirements, updates)
	}
}

func (b *serviceBackend) loadView(ctx context.Context, identifier table.Identifier) (*view.View, error) {
	restCatalog, ok := b.icebergCatalog.(*rest.Catalog)
	if !ok {
		return nil, ErrViewsUnsupported
	}
	icebergView, err := restCatalog.LoadView(ctx, identifier)
	if errors.Is(err, rest.ErrEndpointNotSupported) {
		return nil, ErrViewsUnsupported
	}
	return icebergView, err
}
