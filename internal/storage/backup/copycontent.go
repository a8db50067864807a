package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/tablecopy"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// maxCopyAttempts limits the repetitions of a copy whose source changes. Each one copies only what is new.
	maxCopyAttempts = 20
	// maxListingCount limits the listings of one copy. No copied checkpoint covers a table that is created later.
	maxListingCount = 3
)

var (
	statusKeyPrefix = status.BuildCacheKey("")
	resetKeyPrefix  = strings.TrimSuffix(warehouse.BuildResetKey(warehouse.TableName{}), ".")
)

// copiedTable is a table whose files are in the target. Its MetadataLocation is in the target.
type copiedTable struct {
	warehouse.CatalogEntry
	files []string
}

// warehouseContent is everything that a backup publishes.
type warehouseContent struct {
	state        map[string][]byte
	tables       []copiedTable
	skippedNames []string
	// isPartial is true if the catalog denied access to a part of the listing.
	isPartial bool
}

// readState returns the state of store without leases, and without the entries that describe a process or a location.
func readState(ctx context.Context, store *warehouse.Warehouse) (map[string][]byte, error) {
	state, err := store.StateStore().ListPermanent(ctx)
	maps.DeleteFunc(state, func(key string, _ []byte) bool {
		return strings.HasPrefix(key, statusKeyPrefix) || strings.HasPrefix(key, relocateKeyPrefix) ||
			warehouse.IsDirectoryKey(key)
	})
	return state, err
}

// copyContent reads the state, and then copies the files of every table below targetRoot.
func (s *source) copyContent(
	ctx context.Context, copier *tablecopy.Copier, targetRoot tablecopy.Directory,
) (*warehouseContent, error) {
	for range maxCopyAttempts {
		state, err := readState(ctx, s.Warehouse)
		if err != nil {
			return nil, err
		}
		content := &warehouseContent{state: state}
		if err := s.copyTables(ctx, copier, targetRoot, content); err != nil {
			return nil, err
		}
		if len(content.tables) == 0 {
			return nil, s.newEmptyError()
		}
		// A reset renames a history, and its state entry must describe the copied tables.
		resets, err := s.StateStore().List(ctx, resetKeyPrefix)
		copiedResets := maps.Clone(state)
		maps.DeleteFunc(copiedResets, func(key string, _ []byte) bool {
			return !strings.HasPrefix(key, resetKeyPrefix)
		})
		if err != nil || maps.EqualFunc(resets, copiedResets, bytes.Equal) {
			return content, err
		}
	}
	return nil, errors.New("tables were reset during each attempt of the backup: run it again")
}

func (s *source) copyTables(
	ctx context.Context, copier *tablecopy.Copier, targetRoot tablecopy.Directory, content *warehouseContent,
) error {
	var mu sync.Mutex
	isListed := map[warehouse.TableName]bool{}
	for range maxListingCount {
		listing, err := s.ListTables(ctx)
		if err != nil {
			return err
		}
		content.isPartial = content.isPartial || len(listing.DeniedNames) > 0
		content.skippedNames = append(content.skippedNames, listing.DeniedNames...)
		newNames := slices.DeleteFunc(listing.Names, func(name warehouse.TableName) bool { return isListed[name] })
		if len(newNames) == 0 {
			break
		}
		err = runConcurrently(ctx, newNames, func(ctx context.Context, name warehouse.TableName) error {
			tables, err := s.copyTableWithRetries(ctx, copier, targetRoot, name)
			mu.Lock()
			defer mu.Unlock()
			isListed[name] = true
			content.tables = append(content.tables, tables...)
			if len(tables) == 0 {
				content.skippedNames = append(content.skippedNames, name.String())
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	slices.Sort(content.skippedNames)
	content.skippedNames = slices.Compact(content.skippedNames)
	return nil
}

// copyTableWithRetries loads the table again if a file is missing, because a purge deletes the files of the state that
// it replaces. The file is lost if the later state references it too.
func (s *source) copyTableWithRetries(
	ctx context.Context, copier *tablecopy.Copier, targetRoot tablecopy.Directory, name warehouse.TableName,
) ([]copiedTable, error) {
	isReported := map[string]bool{}
	for attempt := range maxCopyAttempts {
		tables, err := s.copyBothTables(ctx, copier, targetRoot, name)
		// A history that a reset renames after it was loaded appears to have been rolled back.
		if attempt == 0 && fatal.HasReason(err, fatal.TableRowsLost) {
			continue
		}
		damage, isDamaged := errors.AsType[*catalog.DamagedFileError](err)
		if !isDamaged || fatal.IsFatal(err) {
			return tables, fatal.PrefixCause("cannot copy table "+name.String(), err)
		}
		if isReported[damage.Location] {
			return nil, fatal.New(fatal.TableFilesMissing, fmt.Errorf("cannot copy table %s: %w", name, damage),
				"The previous backup is unchanged. "+catalog.DamagedFileRemedy+
					" If the file is in a current-state table, kyma-connect compact TABLE rebuilds it.")
		}
		isReported[damage.Location] = true
	}
	return nil, fmt.Errorf("maintenance deleted files of table %s during each of %d attempts to copy it: "+
		"raise reader_grace, and run the backup again", name, maxCopyAttempts)
}

// copyBothTables returns the copies of a history and of its current-state table, if they exist.
func (s *source) copyBothTables(
	ctx context.Context, copier *tablecopy.Copier, targetRoot tablecopy.Directory, name warehouse.TableName,
) ([]copiedTable, error) {
	currentTable, err := s.LoadCurrentTable(ctx, name)
	if err != nil && !errors.Is(err, warehouse.ErrNoTable) && !warehouse.IsForeignTable(err) {
		return nil, err
	}
	history, err := s.loadListedHistory(ctx, name)
	if history == nil {
		return nil, err
	}
	if err := checkRowLoss(history); err != nil {
		return nil, err
	}
	sourceTables := []*warehouse.Table{history}
	if currentTable != nil {
		sourceTables = append(sourceTables, currentTable)
	}
	copies := make([]copiedTable, len(sourceTables))
	err = runConcurrently(ctx, sourceTables, func(ctx context.Context, table *warehouse.Table) error {
		result, err := copier.CopyTable(ctx, table.GetMetadataFile(),
			tablecopy.Directory{Store: table.GetStore(), Location: table.GetLocation()},
			tablecopy.Directory{Store: targetRoot.Store, Location: targetRoot.Location + "/" + table.GetRelativePath()})
		entry := warehouse.CatalogEntry{
			Name: name, IsCurrentState: table.IsCurrentState(), MetadataLocation: result.MetadataLocation,
		}
		copies[slices.Index(sourceTables, table)] = copiedTable{CatalogEntry: entry, files: result.Files}
		return err
	})
	return copies, err
}

// checkRowLoss returns an error if history has lost rows that a previous backup may have, until a snapshot has
// superseded them or the user has accepted the loss. An archived history gets no snapshot.
func checkRowLoss(history *warehouse.Table) error {
	rowLoss, err := history.GetRowLoss()
	if location := catalog.GetMissingLocation(err); location != "" {
		return &catalog.DamagedFileError{Location: location, IsMissing: true}
	}
	_, isArchived := history.GetArchiveOrigin()
	if rowLoss.IsUnrecorded || (len(rowLoss.Namespaces) > 0 && !isArchived) {
		return warehouse.NewRowLossError(history.Name)
	}
	return err
}
