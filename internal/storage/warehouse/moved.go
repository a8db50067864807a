package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

// CatalogEntry is a history or a current-state table in a catalog. Its JSON tags are stored names.
type CatalogEntry struct {
	Name             TableName `json:"name"`
	IsCurrentState   bool      `json:"is_current_state"`
	MetadataLocation string    `json:"metadata_location"`
}

// Identifier returns the catalog identifier of the table.
func (e CatalogEntry) Identifier() table.Identifier {
	if e.IsCurrentState {
		return e.Name.CurrentIdentifier()
	}
	return e.Name.Identifier()
}

// GetDirectory returns the location of the table.
func (e CatalogEntry) GetDirectory() string { return catalog.GetTableDirectory(e.MetadataLocation) }

// WithOriginalCase returns e with the name in properties, if that differs only in case. Glue lowercases names.
func (e CatalogEntry) WithOriginalCase(properties map[string]string) CatalogEntry {
	name, err := ParseTableName(properties[nameProperty])
	if err == nil && strings.EqualFold(name.String(), e.Name.String()) {
		e.Name = name
	}
	return e
}

// ListCatalogEntries returns each history, followed by the table that has the name of its current-state table. It reads
// no file, so it also lists the tables of a moved warehouse. It skips the namespaces to which access is denied.
func (w *Warehouse) ListCatalogEntries(ctx context.Context) ([]CatalogEntry, error) {
	namespaces, err := w.catalog.ListNamespaces(ctx)
	if err != nil {
		return nil, fatal.PrefixCause("cannot list the catalog's namespaces", err)
	}
	var entries []CatalogEntry
	for _, namespace := range namespaces {
		identifiers, err := w.catalog.ListTables(ctx, namespace)
		if err != nil && !objectstore.IsDenied(err) && !errors.Is(err, catalog.ErrNoNamespace) {
			return nil, fatal.PrefixCause("cannot list namespace "+strings.Join(namespace, "."), err)
		}
		for _, identifier := range identifiers {
			if name, isHistory := parseIdentifier(identifier); isHistory {
				entries = append(entries, CatalogEntry{Name: name}, CatalogEntry{Name: name, IsCurrentState: true})
			}
		}
	}
	identifiers := make([]table.Identifier, len(entries))
	for i, entry := range entries {
		identifiers[i] = entry.Identifier()
	}
	locations, err := w.catalog.ReadMetadataLocations(ctx, identifiers)
	if err != nil {
		return nil, fatal.PrefixCause("cannot read the catalog", err)
	}
	for i := range entries {
		entries[i].MetadataLocation = locations[i]
	}
	return slices.DeleteFunc(entries, func(entry CatalogEntry) bool { return entry.MetadataLocation == "" }), nil
}

// ContainsEntry reports whether the files of entry are below the root.
func (w *Warehouse) ContainsEntry(entry CatalogEntry) bool {
	return objectstore.IsTableInRoot(entry.GetDirectory(), w.root)
}

// GetRelativePath returns the directory of t in a copy of its warehouse. Only a REST catalog records another directory
// than the default for a current-state table, and the copy can have any catalog.
func (t *Table) GetRelativePath() string {
	_, relativePath := objectstore.SplitTableDirectory(t.GetLocation())
	switch {
	case t.isCurrentState:
		return t.Name.getCurrentPath()
	case objectstore.IsTableInRoot(t.GetLocation(), t.warehouse.root):
		return relativePath
	default: // A REST catalog has assigned the location, and an archived history can have the default directory.
		directory := t.warehouse.ProposeDirectory(t.Name, getDirectoryVariant(t.GetUUID()))
		return strings.TrimPrefix(directory, t.warehouse.root+"/")
	}
}

// hasCopyInRoot reports whether the files of a table outside the root were copied into it. That distinguishes a copied
// warehouse from one whose REST catalog assigns locations.
func (w *Warehouse) hasCopyInRoot(loadedTable *Table) bool {
	location := loadedTable.GetLocation()
	if objectstore.IsTableInRoot(location, w.root) {
		return false
	}
	if hasCopy, isKnown := w.copiedDirectories.Load(location); isKnown {
		return hasCopy.(bool)
	}
	_, relativePath := objectstore.SplitTableDirectory(location)
	metadata, _, _ := ReadHintedMetadata(loadedTable.ctx, w.NewStore(w.root), w.root+"/"+relativePath)
	hasCopy := metadata != nil && metadata.TableUUID().String() == loadedTable.GetUUID()
	w.copiedDirectories.Store(location, hasCopy)
	return hasCopy
}

// checkCatalogImported returns a fatal.Error if the root has the SQLite catalog of a backup or a copy, and the
// configured catalog has no table in the root. A pipeline would otherwise create new tables in the same directories.
func (w *Warehouse) checkCatalogImported(ctx context.Context) error {
	if w.IsLocal() && w.catalog.Kind() == catalog.SQLite {
		return nil
	}
	location := w.root + "/" + catalog.FileName
	file, err := w.NewStore(location).Open(ctx, location)
	if err != nil {
		return nil //nolint:nilerr // The credentials need not cover the root, and the file is usually absent.
	}
	_ = file.Close()
	entries, err := w.ListCatalogEntries(ctx)
	if err != nil || slices.ContainsFunc(entries, w.ContainsEntry) {
		return nil //nolint:nilerr // A shared catalog can deny the listing.
	}
	return fatal.New(fatal.TableIncompatible,
		fmt.Errorf("its catalog has none of its tables, and it contains another catalog, %s", catalog.FileName),
		"Run kyma-connect relocate to import that catalog, or delete the file if its tables are not needed.")
}

// GetStore returns the store that contains the files of t.
func (t *Table) GetStore() objectstore.Store { return t.store }

// IsKymaTable reports whether properties are those of a table that any release of kyma-connect has created.
func IsKymaTable(properties map[string]string) bool { return properties[formatProperty] != "" }

// IsDirectoryKey reports whether a state key records the location of a table, and so does not apply to a copy.
func IsDirectoryKey(key string) bool {
	prefix, _, _ := strings.Cut(buildDirectoryKeyPrefix(TableName{}), ".")
	return strings.HasPrefix(key, prefix+".")
}
