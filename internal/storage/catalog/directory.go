package catalog

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
)

const selectAllPointersStatement = `SELECT catalog_name, table_namespace, table_name, metadata_location
	FROM iceberg_tables WHERE metadata_location IS NOT NULL`

// DirectoryIndex lists the tables of a catalog by directory. Only the last two path segments of a directory are
// compared, because the spelling of the others depends on the engine.
type DirectoryIndex struct {
	catalog *Catalog
	// IncompleteErr is the first permanent error for which a namespace or a table is not in the index.
	IncompleteErr error

	mu             sync.Mutex
	tablesBySuffix map[string][]table.Identifier
}

// ReadDirectoryIndex returns the directories of all tables. In a REST or Glue catalog it loads every table.
func (c *Catalog) ReadDirectoryIndex(ctx context.Context) (*DirectoryIndex, error) {
	index := &DirectoryIndex{catalog: c, tablesBySuffix: map[string][]table.Identifier{}}
	backend, isSQL := c.backend.(sqlBackend)
	if !isSQL {
		return index, index.addNamespaces(ctx, nil)
	}
	return index, c.client.RunRequest(ctx, func(ctx context.Context) error { return index.addPointers(ctx, backend) })
}

// ListOtherTables returns the names of the tables in directory, except excludedTables.
func (i *DirectoryIndex) ListOtherTables(directory string, excludedTables ...table.Identifier) (names []string) {
	for _, identifier := range i.tablesBySuffix[getDirectorySuffix(directory)] {
		isExcluded := slices.ContainsFunc(excludedTables, func(excludedTable table.Identifier) bool {
			return slices.Equal(identifier, i.catalog.normalizeIdentifier(excludedTable))
		})
		if !isExcluded {
			names = append(names, strings.Join(identifier, "."))
		}
	}
	slices.Sort(names)
	return names
}

func getDirectorySuffix(directory string) string {
	directory = path.Clean(directory)
	return path.Base(path.Dir(directory)) + "/" + path.Base(directory)
}

func (i *DirectoryIndex) addTable(identifier table.Identifier, directory string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	suffix := getDirectorySuffix(directory)
	i.tablesBySuffix[suffix] = append(i.tablesBySuffix[suffix], identifier)
}

// filterError returns err if it is transient, and records it if it is permanent.
func (i *DirectoryIndex) filterError(err error) error {
	if errors.Is(err, ErrNoTable) || errors.Is(err, ErrNoNamespace) {
		return nil
	}
	if !fatal.IsFatal(err) && GetMissingLocation(err) == "" {
		return err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.IncompleteErr = cmp.Or(i.IncompleteErr, err)
	return nil
}

func (i *DirectoryIndex) addPointers(ctx context.Context, backend sqlBackend) error {
	rows, err := backend.db.QueryContext(ctx, selectAllPointersStatement)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var catalogName, namespace, name, location string
		if err := rows.Scan(&catalogName, &namespace, &name, &location); err != nil {
			return err
		}
		identifier := table.Identifier{namespace, name}
		if catalogName != Name {
			identifier = table.Identifier{catalogName, namespace, name}
		}
		i.addTable(identifier, GetTableDirectory(location))
	}
	return rows.Err()
}

// addNamespaces adds the tables in the descendants of the namespace parent, which is nil for the root.
func (i *DirectoryIndex) addNamespaces(ctx context.Context, parent table.Identifier) error {
	var namespaces []table.Identifier
	err := i.catalog.client.RunRequest(ctx, func(ctx context.Context) (err error) {
		namespaces, err = i.catalog.icebergCatalog.ListNamespaces(ctx, parent)
		return err
	})
	if err != nil {
		return i.filterError(err)
	}
	for _, namespace := range namespaces {
		if len(namespace) <= len(parent) { // A catalog without nested namespaces can ignore parent.
			continue
		}
		err := i.addNamespaceTables(ctx, namespace)
		if err == nil && i.catalog.kind == REST {
			err = i.addNamespaces(ctx, namespace)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (i *DirectoryIndex) addNamespaceTables(ctx context.Context, namespace table.Identifier) error {
	identifiers, err := i.catalog.ListTables(ctx, namespace)
	if err := i.filterError(err); err != nil {
		return err
	}
	var loads errgroup.Group
	loads.SetLimit(objectstore.MaxParallelReads)
	for _, identifier := range identifiers {
		loads.Go(func() error {
			return i.filterError(i.catalog.client.RunRequest(ctx, func(ctx context.Context) error {
				icebergTable, err := i.catalog.icebergCatalog.LoadTable(ctx, identifier)
				if err == nil {
					i.addTable(identifier, icebergTable.Location())
				}
				return err
			}))
		})
	}
	return loads.Wait()
}

// GetTableDirectory returns the directory whose metadata directory contains metadataLocation.
func GetTableDirectory(metadataLocation string) string {
	metadataDirectory, _, _ := strings.CutLast(metadataLocation, "/")
	directory, _, _ := strings.CutLast(metadataDirectory, "/")
	return directory
}

// FindDamagedTable reports whether the catalog has an entry for a table that LoadTable cannot load. It also returns
// the table's directory, or "" if the catalog does not reveal it.
func (c *Catalog) FindDamagedTable(
	ctx context.Context, identifier table.Identifier,
) (directory string, exists bool, err error) {
	identifier = c.normalizeIdentifier(identifier)
	if c.kind == REST { // It responds with 404 for a table whose metadata file is missing.
		exists, err = c.isTableListed(ctx, identifier, false)
		return "", exists, err
	}
	var metadataLocation string
	err = c.client.RunRequest(ctx, func(ctx context.Context) error {
		readPointer, err := c.newPointerReader(ctx)
		if err == nil {
			metadataLocation, err = readPointer(ctx, identifier)
		}
		return err
	})
	return GetTableDirectory(metadataLocation), err == nil, ignoreNoTable(err)
}
