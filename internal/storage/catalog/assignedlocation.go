package catalog

import (
	"context"
	"errors"
	"strings"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// probeTableName is the empty table that shows which locations a REST catalog assigns. It exists only during a probe.
const probeTableName = "kyma_location_probe"

// createRESTTable sends definition.Location only if the catalog assigns no usable location. If the catalog rejects the
// request, it tries the alternative, because the probe can fail for a reason that applies only to its own table.
func (c *Catalog) createRESTTable(
	ctx context.Context, identifier table.Identifier, definition TableDefinition,
) (*Table, error) {
	assignsLocations, err := c.checkAssignsLocations(ctx, identifier[0])
	if err != nil {
		return nil, err
	}
	alternative := definition
	if assignsLocations && !definition.PrefersLocation {
		definition.Location = ""
	} else {
		alternative.Location = ""
	}
	newTable, err := c.sendCreateTable(ctx, identifier, definition)
	if !isPermanentRejection(err) {
		return newTable, err
	}
	newTable, alternativeErr := c.sendCreateTable(ctx, identifier, alternative)
	if isPermanentRejection(alternativeErr) {
		return nil, err
	}
	return newTable, alternativeErr
}

func isPermanentRejection(err error) bool {
	return fatal.HasReason(err, fatal.StorageRejected) || objectstore.IsDenied(err)
}

// checkAssignsLocations returns the result of probeAssignedLocation, which it calls until that succeeds once.
func (c *Catalog) checkAssignsLocations(ctx context.Context, namespace string) (bool, error) {
	c.probeMutex.Lock()
	defer c.probeMutex.Unlock()
	if c.assignsLocations == nil {
		assignsLocations, err := c.probeAssignedLocation(ctx, table.Identifier{namespace, probeTableName})
		if err != nil && !fatal.IsFatal(err) {
			return false, err
		}
		c.assignsLocations = &assignsLocations
	}
	return *c.assignsLocations, nil
}

// probeAssignedLocation reports whether the catalog assigns a location in which this client can write its files.
//
// The protocol has no request for that. SeaweedFS assigns a location in a bucket that allows only certain file names,
// and the reference catalog assigns a temporary directory of its own machine by default. A real table cannot be the
// probe, because another process could write to it before it is dropped.
func (c *Catalog) probeAssignedLocation(ctx context.Context, identifier table.Identifier) (bool, error) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.String})
	probeTable, err := c.sendCreateTable(ctx, identifier, TableDefinition{Schema: schema})
	if errors.Is(err, ErrTableExists) { // Another process is probing, or was killed during its probe.
		probeTable, err = c.LoadTable(ctx, identifier)
	}
	if err != nil {
		return false, err
	}
	location := probeTable.metadata.Location()
	rootScheme, _, _ := strings.Cut(c.root, ":")
	isUsable := strings.HasPrefix(location, rootScheme+":")
	if isUsable {
		probeFile := location + "/metadata/kyma-trial-" + uuid.New().String()
		store := probeTable.bucket.SelectStore(probeFile)
		if err = store.WriteFile(ctx, probeFile, nil); err == nil {
			_ = store.Remove(ctx, probeFile) // A catalog that maintains its tables itself can deny deletions.
		}
		isUsable = err == nil
	}
	// The result is valid even if the client may not drop tables. The next probe then uses the same table.
	if dropErr := c.DropOrPurgeTable(ctx, identifier); dropErr == nil && isUsable {
		_ = probeTable.Store().Remove(ctx, probeTable.metadataLocation)
	}
	return isUsable, err
}

// DropOrPurgeTable is DropTable for a table whose files are not needed. If the catalog rejects that request, as S3
// Tables does, it asks the catalog to also delete the files.
func (c *Catalog) DropOrPurgeTable(ctx context.Context, identifier table.Identifier) error {
	err := c.DropTable(ctx, identifier)
	restCatalog, isREST := c.icebergCatalog.(*rest.Catalog)
	if !isREST || !fatal.HasReason(err, fatal.StorageRejected) {
		return err
	}
	return c.client.RunRequest(ctx, func(ctx context.Context) error {
		return ignoreNoTable(restCatalog.PurgeTable(ctx, identifier))
	})
}
