package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// source is the warehouse that a backup reads.
type source struct {
	*warehouse.Warehouse
	config warehouse.Config
	// download is nil unless the source is a backup with an uploaded catalog.
	download *catalogCopy
}

func openSource(ctx context.Context, config warehouse.Config) (_ *source, err error) {
	result := &source{config: config}
	if HasUploadedCatalog(config) {
		root, store, err := config.OpenStore(ctx)
		if err != nil {
			return nil, err
		}
		if result.download, err = downloadCatalog(ctx, store, root); err != nil {
			return nil, err
		}
		if result.download.exists {
			config.Catalog = result.download.getAddress()
		}
	}
	if result.Warehouse, err = config.Open(ctx); err != nil {
		result.Close()
		return nil, err
	}
	return result, nil
}

func (s *source) Close() {
	if s.Warehouse != nil {
		_ = s.Warehouse.Close()
	}
	if s.download != nil {
		s.download.removeDirectory()
	}
}

// loadHistory returns nil for a table that is absent, or that another program or warehouse has in a shared catalog.
func (s *source) loadHistory(ctx context.Context, name warehouse.TableName) (*warehouse.Table, error) {
	history, err := s.LoadTable(ctx, name)
	if errors.Is(err, warehouse.ErrNoTable) || (warehouse.IsForeignTable(err) && !s.hasFilesInRoot(ctx, name)) {
		return nil, nil
	}
	return history, err
}

// loadListedHistory is loadHistory for a name from a listing. A REST catalog responds with 404 for a table whose
// metadata file is lost, so a table counts as dropped only if the catalog has stopped listing it.
func (s *source) loadListedHistory(ctx context.Context, name warehouse.TableName) (*warehouse.Table, error) {
	history, err := s.loadHistory(ctx, name)
	if history != nil || err != nil || s.Catalog().Kind() != catalog.REST {
		return history, err
	}
	identifier := name.Identifier()
	identifiers, err := s.Catalog().ListTables(ctx, identifier[:1])
	isListed := slices.ContainsFunc(identifiers, func(listed []string) bool { return slices.Equal(listed, identifier) })
	if errors.Is(err, catalog.ErrNoNamespace) {
		return nil, nil
	}
	if err != nil || !isListed {
		return nil, err
	}
	if s.IsDropped(ctx, name) {
		return nil, s.NewUnloadableHistoryError(name)
	}
	return s.loadHistory(ctx, name) // A reset may have created the table since the first load.
}

// hasFilesInRoot reports whether a table that cannot be loaded is part of the warehouse, as it is if it has a later
// format or has not been relocated. It is true if that is unknown.
func (s *source) hasFilesInRoot(ctx context.Context, name warehouse.TableName) bool {
	catalogTable, err := s.Catalog().LoadTable(ctx, name.Identifier())
	if err != nil {
		return true
	}
	if !warehouse.IsKymaTable(catalogTable.Metadata().Properties()) {
		return false
	}
	hasFiles, err := hasTableFiles(ctx, s.Warehouse, catalogTable.Metadata().Location())
	return hasFiles || err != nil
}

// readSequences maps the UUID of each history to its last sequence number.
func (s *source) readSequences(ctx context.Context) (map[string]int64, error) {
	names, err := s.ListTableNames(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	sequences := map[string]int64{}
	err = runConcurrently(ctx, names, func(ctx context.Context, name warehouse.TableName) error {
		history, err := s.loadListedHistory(ctx, name)
		if history != nil {
			mu.Lock()
			defer mu.Unlock()
			sequences[history.GetUUID()] = history.Sequence()
		}
		return err
	})
	if err == nil && len(sequences) == 0 {
		err = s.newEmptyError()
	}
	return sequences, err
}

func (s *source) newEmptyError() error {
	return fmt.Errorf("the warehouse %s has no table, so nothing was copied: check its location and catalog", s.config)
}
