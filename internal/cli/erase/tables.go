package erase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// scope is the tables and collections that the NAMESPACE argument selects.
type scope struct {
	// namespace is the collection to which the rows are limited. It is "" if the argument is the name of a table.
	namespace string
	// schemas has the schema of each selected history.
	schemas map[warehouse.TableName]*schema.Schema
	// uncheckedNames are the tables and catalog namespaces that could not be read, and may have rows of the collection.
	uncheckedNames []string
	// damageErrors has an error for each of those that is a damaged table of this warehouse.
	damageErrors []error
}

// tableSummary is what the selection needs of one history.
type tableSummary struct {
	namespaces []string
	// origin is the earlier name of an archived history, or the name of any other.
	origin warehouse.TableName
}

// resolveScope selects every history that has had rows of the collection argument. If there is none, or if argument
// ends in warehouse.HistorySuffix, it selects the table of that name with its archived histories.
func resolveScope(ctx context.Context, store *warehouse.Warehouse, argument string) (*scope, error) {
	listing, err := store.FindTables(ctx, []string{argument})
	if err != nil {
		return nil, err
	}
	result := &scope{schemas: map[warehouse.TableName]*schema.Schema{}, uncheckedNames: listing.DeniedNames}
	summaries, loadErrors, err := summarizeTables(ctx, store, listing.Names)
	if err != nil {
		return nil, err
	}
	var names []warehouse.TableName
	var knownNamespaces []string
	for name, summary := range summaries {
		knownNamespaces = append(knownNamespaces, summary.namespaces...)
		if slices.Contains(summary.namespaces, argument) {
			result.namespace = argument
			names = append(names, name, summary.origin)
		}
	}
	if len(names) == 0 {
		if names, err = warehouse.SelectTables(listing.Names, []string{argument}); err != nil {
			return nil, addNamespaceHint(err, argument, knownNamespaces)
		}
		for name, summary := range summaries {
			if summary.origin == names[0] {
				names = append(names, name)
			}
		}
	}
	for name, loadErr := range loadErrors {
		origin := name.TrimArchiveSuffix()
		if slices.Contains(names, name) || slices.Contains(names, origin) || origin.String() == argument {
			return nil, fmt.Errorf("nothing was erased, because table %s cannot be read: %w", name, loadErr)
		}
		result.uncheckedNames = append(result.uncheckedNames, name.String())
		isDamaged := !warehouse.IsForeignTable(loadErr) && !objectstore.IsDenied(loadErr)
		if isDamaged && !strings.HasSuffix(argument, warehouse.HistorySuffix) {
			result.damageErrors = append(result.damageErrors, fmt.Errorf(
				"the erasure may be incomplete, because table %s can have rows of %s: %w", name, argument, loadErr))
		}
	}
	return result, result.loadSchemas(ctx, store, names)
}

func addNamespaceHint(err error, argument string, namespaces []string) error {
	hint := suggest.FormatHint(argument, namespaces)
	if hint == "" || strings.Contains(err.Error(), hint) {
		return err
	}
	return fmt.Errorf("no table has rows of a collection %s.%s", argument, hint)
}

// summarizeTables loads each of names. loadErrors has the tables that are damaged, or to which access is denied.
func summarizeTables(
	ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName,
) (summaries map[warehouse.TableName]tableSummary, loadErrors map[warehouse.TableName]error, _ error) {
	summaries = map[warehouse.TableName]tableSummary{}
	loadErrors = map[warehouse.TableName]error{}
	var mu sync.Mutex
	var loaders errgroup.Group
	loaders.SetLimit(objectstore.MaxParallelReads)
	for _, name := range names {
		loaders.Go(func() error {
			summary, err := summarizeTable(ctx, store, name)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				summaries[name] = summary
			case errors.Is(err, warehouse.ErrNoTable):
			case !warehouse.IsFileDamaged(err) && !objectstore.IsDenied(err):
				return err
			default:
				loadErrors[name] = err
			}
			return nil
		})
	}
	return summaries, loadErrors, loaders.Wait()
}

func summarizeTable(ctx context.Context, store *warehouse.Warehouse, name warehouse.TableName) (tableSummary, error) {
	table, err := store.LoadTable(ctx, name)
	if errors.Is(err, warehouse.ErrNoTable) { // A REST catalog can respond with 404 if the metadata file is missing.
		_, exists, findErr := store.Catalog().FindDamagedTable(ctx, name.Identifier())
		err = cmp.Or(findErr, err)
		if exists {
			err = fmt.Errorf("the catalog lists table %s, but cannot load its metadata file: %w", name, fs.ErrNotExist)
		}
	}
	if err != nil {
		return tableSummary{}, err
	}
	tableSchema, err := table.StoredSchema()
	if err != nil {
		return tableSummary{}, err
	}
	summary := tableSummary{namespaces: tableSchema.Namespaces, origin: name}
	if origin, isArchived := table.GetArchiveOrigin(); isArchived {
		summary.origin = origin
	}
	return summary, nil
}

// loadSchemas adds names to the scope. The origin of an archived history may have been dropped.
func (s *scope) loadSchemas(ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName) error {
	for _, name := range names {
		if s.schemas[name] != nil {
			continue
		}
		table, err := store.LoadTable(ctx, name)
		if errors.Is(err, warehouse.ErrNoTable) {
			continue
		}
		if err == nil {
			s.schemas[name], err = table.StoredSchema()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scope) listTables() []warehouse.TableName {
	return slices.SortedFunc(maps.Keys(s.schemas), func(a, b warehouse.TableName) int {
		return cmp.Compare(a.String(), b.String())
	})
}

// listNamespaces returns the collections whose rows are selected.
func (s *scope) listNamespaces() (namespaces []string) {
	if s.namespace != "" {
		return []string{s.namespace}
	}
	for _, tableSchema := range s.schemas {
		namespaces = append(namespaces, tableSchema.Namespaces...)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
