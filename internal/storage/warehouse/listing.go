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

// TableListing is the result of listing a catalog with the configured credentials.
type TableListing struct {
	Names []TableName
	// DeniedNames are the namespaces and tables that were skipped because the catalog denied access to them.
	DeniedNames []string
}

// ListTableNames lists the tables, except those to which a shared catalog denies access.
func (w *Warehouse) ListTableNames(ctx context.Context) ([]TableName, error) {
	listing, err := w.ListTables(ctx)
	return listing.Names, err
}

// ListTables lists the tables. A denial is an error only if it applies to every namespace.
func (w *Warehouse) ListTables(ctx context.Context) (TableListing, error) {
	namespaces, err := w.catalog.ListNamespaces(ctx)
	if err != nil {
		return TableListing{}, fatal.PrefixCause("cannot list the catalog's namespaces", err)
	}
	var listing TableListing
	deniedCount := 0
	for _, namespace := range namespaces {
		err := w.listNamespace(ctx, namespace, &listing)
		if objectstore.IsDenied(err) && deniedCount+1 < len(namespaces) {
			deniedCount++
			listing.DeniedNames = append(listing.DeniedNames, strings.Join(namespace, "."))
		} else if err != nil && !errors.Is(err, catalog.ErrNoNamespace) {
			return TableListing{}, fatal.PrefixCause("cannot list namespace "+strings.Join(namespace, "."), err)
		}
	}
	return listing, nil
}

func (w *Warehouse) listNamespace(ctx context.Context, namespace table.Identifier, listing *TableListing) error {
	identifiers, err := w.catalog.ListTables(ctx, namespace)
	var names []TableName
	for _, identifier := range identifiers {
		if name, ok := parseIdentifier(identifier); ok {
			names = append(names, name)
		}
	}
	if err != nil || w.catalog.Kind() != catalog.Glue {
		listing.Names = append(listing.Names, names...)
		return err
	}
	// Glue lowercases names. The original case is in a table property.
	for _, name := range names {
		catalogTable, err := w.catalog.LoadTable(ctx, name.Identifier())
		switch {
		case objectstore.IsDenied(err):
			listing.DeniedNames = append(listing.DeniedNames, name.String())
		case errors.Is(err, ErrNoTable):
		case IsFileDamaged(err): // One damaged table must not hide the others.
			listing.Names = append(listing.Names, name)
		case err != nil:
			return err
		default:
			if originalName, err := ParseTableName(catalogTable.Metadata().Properties()[nameProperty]); err == nil {
				name = originalName
			}
			listing.Names = append(listing.Names, name)
		}
	}
	return nil
}

// FindTables is ListTables for a command that refers to the tables in references, with or without HistorySuffix. It
// loads those that are not listed by name, because a shared catalog can allow that and deny the listing.
func (w *Warehouse) FindTables(ctx context.Context, references []string) (TableListing, error) {
	listing, listErr := w.ListTables(ctx)
	if listErr != nil && !objectstore.IsDenied(listErr) {
		return TableListing{}, listErr
	}
	if listErr == nil && len(listing.DeniedNames) == 0 {
		return listing, nil
	}
	for _, reference := range references {
		name, err := ParseTableName(strings.TrimSuffix(reference, HistorySuffix))
		if err != nil || slices.Contains(listing.Names, name) {
			continue
		}
		_, err = w.catalog.LoadTable(ctx, name.Identifier())
		if errors.Is(err, ErrNoTable) {
			continue
		}
		if err != nil {
			return TableListing{}, fatal.PrefixCause(fmt.Sprint("cannot load table ", name), err)
		}
		listing.Names = append(listing.Names, name)
	}
	if len(listing.Names) == 0 {
		return listing, listErr
	}
	return listing, nil
}
