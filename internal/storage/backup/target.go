package backup

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/tablecopy"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// markerFileName is in the root of a backup, and contains a marker.
	markerFileName = "kyma-backup.json"
	markerFormat   = 1
	// recreatedMetadataName is the file that SeaweedFS's catalog writes when a backup registers a table.
	recreatedMetadataName = "v1.metadata.json"
	emptyTargetRemedy     = "choose an empty location, or delete this one"
)

// marker identifies a backup. It has digests, so that the backup does not name its source. Its JSON tags are stored
// names.
type marker struct {
	Format int `json:"format"`
	// SourceDigest covers the location of the source.
	SourceDigest string `json:"source"`
	// TargetDigest covers the location of the backup and the address of its catalog.
	TargetDigest string `json:"target"`
}

func newMarker(options Options) marker {
	sourceRoot, _ := resolveRoot(options.Source) // checkLocations has resolved both.
	target := options.Target
	target.Location, _ = resolveRoot(target)
	return marker{
		Format:       markerFormat,
		SourceDigest: fmt.Sprintf("%x", sha256.Sum256([]byte(sourceRoot))),
		TargetDigest: fmt.Sprintf("%x", sha256.Sum256([]byte(target.Describe()))),
	}
}

// target is the warehouse that a backup writes.
type target struct {
	// config has the address of download, if that is not nil.
	config warehouse.Config
	root   string
	store  objectstore.Store
	marker marker
	// hasMarker is false until the first backup has passed its checks.
	hasMarker bool
	// download is nil unless the catalog is uploaded to the root.
	download *catalogCopy
	// warehouse is nil if the catalog does not exist.
	warehouse *warehouse.Warehouse
}

// openTarget changes nothing in a location that is not a backup of options.Source.
func openTarget(ctx context.Context, options Options) (_ *target, err error) {
	result := &target{config: options.Target, marker: newMarker(options)}
	result.config.AllowsMovedTables = true // readInventory has a better error.
	if result.root, result.store, err = result.config.OpenStore(ctx); err != nil {
		return nil, fmt.Errorf("the target is invalid: %w", err)
	}
	if err := result.readMarker(ctx); err != nil {
		return nil, err
	}
	// The first backup may have been killed while it initialized the catalog.
	if err := result.openCatalog(ctx, result.hasMarker && !options.DryRun); err != nil {
		result.Close()
		return nil, err
	}
	return result, nil
}

func (t *target) readMarker(ctx context.Context) error {
	content, err := objectstore.ReadFile(ctx, t.store, t.root+"/"+markerFileName)
	var stored marker
	if err != nil || json.Unmarshal(content, &stored) != nil { // The first backup may have been killed in its write.
		return objectstore.IgnoreNotExist(err)
	}
	switch {
	case stored.Format > markerFormat:
		return fmt.Errorf("a later release wrote the backup in %s: upgrade kyma-connect", t.config)
	case stored.SourceDigest != t.marker.SourceDigest:
		return fmt.Errorf("the target %s is a backup of another warehouse: %s", t.config, emptyTargetRemedy)
	case stored.TargetDigest != t.marker.TargetDigest:
		return fmt.Errorf("the backup in %s was made at another location or with another --to-catalog: %s",
			t.config, emptyTargetRemedy)
	}
	t.hasMarker = true
	return nil
}

func (t *target) writeMarker(ctx context.Context) error {
	if t.hasMarker {
		return nil
	}
	content, _ := json.Marshal(t.marker) // Every member is serializable.
	t.hasMarker = true
	return t.store.WriteFile(ctx, t.root+"/"+markerFileName, content)
}

func (t *target) openCatalog(ctx context.Context, createIfMissing bool) (err error) {
	if t.download != nil || HasUploadedCatalog(t.config) {
		if t.download, err = downloadCatalog(ctx, t.store, t.root); err != nil {
			return err
		}
		t.config.Catalog = t.download.getAddress()
	}
	if createIfMissing {
		t.warehouse, err = t.config.Create(ctx)
		return err
	}
	t.warehouse, err = t.config.Open(ctx)
	return objectstore.IgnoreNotExist(err)
}

// createCatalog opens the catalog for writing. It downloads an uploaded one again, because another backup may have
// replaced it before this one acquired the lock.
func (t *target) createCatalog(ctx context.Context) error {
	t.Close()
	return t.openCatalog(ctx, true)
}

func (t *target) Close() {
	if t.warehouse != nil {
		_ = t.warehouse.Close()
		t.warehouse = nil
	}
	if t.download != nil {
		t.download.removeDirectory()
	}
}

// inventory is the content of a target.
type inventory struct {
	files []objectstore.FileInfo
	// entries has the tables in the root, and foreignEntries has the other tables of a shared catalog.
	entries        []warehouse.CatalogEntry
	foreignEntries []warehouse.CatalogEntry
	state          map[string][]byte
}

// readInventory returns an error unless the target is empty, or has only what backups have written.
func (t *target) readInventory(ctx context.Context) (result inventory, err error) {
	if result.files, err = t.store.ListFiles(ctx, t.root); err != nil {
		return result, err
	}
	for _, file := range result.files {
		isMarker := file.Location == t.root+"/"+markerFileName
		if !t.hasMarker && !isMarker {
			return result, fmt.Errorf("the target %s is not empty, and is not a backup of this warehouse: it has %s. "+
				"Choose an empty location", t.config, trimFileScheme(file.Location))
		}
		isCommit := warehouse.File(file).IsMetadata() && !tablecopy.IsCopiedMetadata(file.Location)
		if isCommit && path.Base(file.Location) != recreatedMetadataName {
			return result, t.newWrittenError("it has the commit " + trimFileScheme(file.Location))
		}
	}
	if t.warehouse == nil {
		return result, nil
	}
	if result.state, err = t.warehouse.StateStore().ListPermanent(ctx); err != nil {
		return result, err
	}
	entries, err := t.warehouse.ListCatalogEntries(ctx)
	if err != nil {
		return result, err
	}
	for _, entry := range entries {
		if t.warehouse.ContainsEntry(entry) {
			result.entries = append(result.entries, entry)
		} else {
			result.foreignEntries = append(result.foreignEntries, entry)
		}
	}
	return result, t.checkCatalogContent(result)
}

func (t *target) checkCatalogContent(content inventory) error {
	kind := t.warehouse.Catalog().Kind()
	for _, entry := range content.foreignEntries {
		if !entry.IsCurrentState && (kind == catalog.SQLite || kind == catalog.Postgres) {
			return newCatalogInUseError(entry)
		}
	}
	if !t.hasMarker && len(content.entries)+len(content.state) > 0 {
		return errors.New("the target's catalog has the tables or the state of a pipeline: " +
			"set --to-catalog to an empty catalog")
	}
	for key := range content.state {
		if strings.HasPrefix(key, statusKeyPrefix) {
			return t.newWrittenError("it has the status of a pipeline")
		}
	}
	return nil
}

func newCatalogInUseError(entry warehouse.CatalogEntry) error {
	return fmt.Errorf("the target's catalog already has table %s, in %s. A backup needs a catalog of its own, "+
		"and cannot use that of its source: set --to-catalog to an empty catalog",
		entry.Name, trimFileScheme(entry.GetDirectory()))
}

func (t *target) newWrittenError(evidence string) error {
	return fmt.Errorf("the backup in %s has been used as a warehouse since it was made (%s), and another backup "+
		"would discard those changes: %s", t.config, evidence, emptyTargetRemedy)
}

// checkAcceptsSource returns an error unless the target is empty, or has an earlier state of the tables of source.
func (t *target) checkAcceptsSource(ctx context.Context, source *source) error {
	sequences, err := source.readSequences(ctx)
	if err != nil {
		return err
	}
	content, err := t.readInventory(ctx)
	if err != nil {
		return err
	}
	for _, entry := range content.foreignEntries { // This finds the source's own REST or Glue catalog.
		if history, _ := source.loadHistory(ctx, entry.Name); history != nil && !entry.IsCurrentState {
			return newCatalogInUseError(entry)
		}
	}
	var hasSharedHistory, hasOtherHistory atomic.Bool
	histories := slices.DeleteFunc(content.entries, func(e warehouse.CatalogEntry) bool { return e.IsCurrentState })
	err = runConcurrently(ctx, histories, func(ctx context.Context, entry warehouse.CatalogEntry) error {
		metadata, err := tablecopy.ReadMetadata(ctx, t.store, entry.MetadataLocation)
		if _, isDamaged := errors.AsType[*catalog.DamagedFileError](err); isDamaged {
			return nil // The backup writes the file again.
		}
		if err != nil {
			return err
		}
		sequence, isShared := sequences[metadata.TableUUID().String()]
		if !isShared {
			hasOtherHistory.Store(true)
			return nil
		}
		hasSharedHistory.Store(true)
		if sequence < metadata.LastSequenceNumber() {
			return fmt.Errorf("the backup in %s has a later state of table %s than the warehouse: %s",
				t.config, entry.Name, emptyTargetRemedy)
		}
		return nil
	})
	if err == nil && hasOtherHistory.Load() && !hasSharedHistory.Load() {
		err = fmt.Errorf("the warehouse has none of the tables of the backup in %s, so it may have been lost and "+
			"created again. Restore that backup, or %s", t.config, emptyTargetRemedy)
	}
	return err
}
