package backup

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/tablecopy"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// These state keys exist only during a relocation.
const (
	relocateKeyPrefix = "relocate."
	// swapKeyPrefix starts the key of an entrySwap.
	swapKeyPrefix = relocateKeyPrefix + "table."
	// importKey exists until all tables and all state of another catalog are imported.
	importKey = relocateKeyPrefix + "import"
)

// RelocateOptions are the parameters of Relocate.
type RelocateOptions struct {
	// Warehouse is the new location, and the catalog to use there.
	Warehouse warehouse.Config
	// OriginalCatalog is the address of a catalog from which to import the tables and the state, or "".
	OriginalCatalog    string
	OriginalProperties map[string]string
	// TakesOver allows changing a catalog that an existing original also uses.
	TakesOver bool
	// DryRun makes the checks and the RelocateReport, and changes nothing.
	DryRun bool
}

// RelocateReport describes a relocation. It is zero if the warehouse needed none.
type RelocateReport struct {
	// TableCount counts the histories, each of which can have a current-state table.
	TableCount int
	// OriginalRoots are the locations that the catalog had.
	OriginalRoots      []string
	ImportedEntryCount int
	// IsResumed is true if an interrupted relocation was found.
	IsResumed bool
}

// entrySwap is the state entry of a table whose files are rewritten, and whose catalog entry may not be. It lets the
// next run finish if a REST or Glue catalog has dropped the entry, or if replaced files remain. Its JSON tags are
// stored names.
type entrySwap struct {
	Entry         warehouse.CatalogEntry `json:"entry"`
	ReplacedFiles []string               `json:"replaced_files"`
}

func (s entrySwap) getKey() string { return swapKeyPrefix + strings.Join(s.Entry.Identifier(), "/") }

// Relocate makes a warehouse that was moved or copied usable at its new location. It writes only new files, and only
// there. It changes nothing unless every file of every table is present.
func Relocate(ctx context.Context, options RelocateOptions) (RelocateReport, error) {
	options.Warehouse.AllowsMovedTables = true
	plan, err := planRelocation(ctx, options)
	if err != nil {
		return RelocateReport{}, err
	}
	report := plan.buildReport()
	if options.DryRun || (len(plan.moves) == 0 && !report.IsResumed) {
		return report, nil
	}
	if options.Warehouse.IsLocal() {
		if err := catalog.UnshareDatabases(ctx, options.Warehouse.Location); err != nil {
			return report, err
		}
	}
	store, err := options.Warehouse.Create(ctx)
	if err != nil {
		return report, err
	}
	defer store.Close()
	return report, plan.apply(ctx, store)
}

func (p *relocation) apply(ctx context.Context, store *warehouse.Warehouse) error {
	// A later backup to this location would delete files that the relocated catalog references.
	for _, name := range []string{markerFileName, lockFileName} {
		if err := p.store.Remove(ctx, p.root+"/"+name); err != nil {
			return err
		}
	}
	state := store.StateStore()
	if p.importedState != nil {
		if _, err := state.Put(ctx, importKey, []byte("1"), nil, true); err != nil {
			return err
		}
	}
	for _, key := range p.runningStatusKeys { // They describe the pipeline of the original.
		if err := state.Delete(ctx, key); err != nil {
			return err
		}
	}
	copier := tablecopy.NewCopier(tablecopy.Options{SyncsExistingFiles: true})
	err := runConcurrently(ctx, p.moves, func(ctx context.Context, move *tableMove) error {
		return p.rewriteTable(ctx, store, copier, move)
	})
	if err != nil {
		return err
	}
	if err := p.finishSwaps(ctx, store); err != nil {
		return err
	}
	// The checkpoints follow the tables. A key that exists is later than the imported one.
	keys := slices.Collect(maps.Keys(p.importedState))
	err = runConcurrently(ctx, keys, func(ctx context.Context, key string) error {
		_, err := state.Put(ctx, key, p.importedState[key], nil, false)
		return err
	})
	if err != nil {
		return err
	}
	return state.Delete(ctx, importKey)
}

// rewriteTable writes the new files of a table, and saves its entrySwap.
func (p *relocation) rewriteTable(
	ctx context.Context, store *warehouse.Warehouse, copier *tablecopy.Copier, move *tableMove,
) error {
	swap := entrySwap{Entry: move.entry}
	swap.Entry.MetadataLocation = move.metadataLocation
	if move.needsRewrite {
		directory := tablecopy.Directory{Store: p.store, Location: move.directory}
		result, err := copier.CopyTable(ctx, move.metadataLocation, directory, directory)
		if err != nil {
			return newIncompleteCopyError(move.entry, err)
		}
		swap.Entry.MetadataLocation = result.MetadataLocation
		swap.ReplacedFiles = result.ReplacedFiles
	}
	swapJSON, _ := json.Marshal(swap) // Every member is serializable.
	_, err := store.StateStore().Put(ctx, swap.getKey(), swapJSON, nil, true)
	return err
}

// readSwaps returns the saved swaps, except those that were copied from a relocation at another location.
func readSwaps(ctx context.Context, store *warehouse.Warehouse) (swaps []entrySwap, _ error) {
	entries, err := store.StateStore().List(ctx, swapKeyPrefix)
	for _, swapJSON := range entries {
		var swap entrySwap
		if json.Unmarshal(swapJSON, &swap) == nil && store.ContainsEntry(swap.Entry) {
			swaps = append(swaps, swap)
		}
	}
	return swaps, err
}

// finishSwaps registers all histories, and then all current-state tables.
func (p *relocation) finishSwaps(ctx context.Context, store *warehouse.Warehouse) error {
	swaps, err := readSwaps(ctx, store)
	if err != nil {
		return err
	}
	for _, isCurrentState := range []bool{false, true} {
		err := runConcurrently(ctx, swaps, func(ctx context.Context, swap entrySwap) error {
			if swap.Entry.IsCurrentState != isCurrentState {
				return nil
			}
			return p.finishSwap(ctx, store, swap)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *relocation) finishSwap(ctx context.Context, store *warehouse.Warehouse, swap entrySwap) error {
	// A table that is in the root may have had commits since an interrupted relocation registered it.
	if !p.isInRoot[formatEntryKey(store, swap.Entry)] {
		if err := warehouse.ReplaceVersionHint(ctx, p.store, swap.Entry.MetadataLocation); err != nil {
			return err
		}
		_, err := store.Catalog().RegisterTable(ctx, swap.Entry.Identifier(), swap.Entry.MetadataLocation)
		if err != nil {
			return err
		}
	}
	// The replaced manifests have column bounds, and orphan file removal can take them for another engine's.
	for _, location := range swap.ReplacedFiles {
		isInTable := strings.HasPrefix(location, swap.Entry.GetDirectory()+"/")
		// SeaweedFS's catalog has just written a file of that name.
		if !isInTable || strings.HasSuffix(location, "/"+recreatedMetadataName) {
			continue
		}
		if err := p.store.Remove(ctx, location); err != nil {
			return err
		}
	}
	return store.StateStore().Delete(ctx, swap.getKey())
}

// listRunningStatusKeys returns the state keys of the status reports of running pipelines.
func listRunningStatusKeys(ctx context.Context, store *warehouse.Warehouse) (keys []string, _ error) {
	entries, err := store.StateStore().List(ctx, statusKeyPrefix)
	for key, reportJSON := range entries {
		if report, err := status.Parse(reportJSON); err == nil && report.Running {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// getDirectoryInRoot returns where a copy of the table in directory is in the warehouse at root.
func getDirectoryInRoot(root, directory string) string {
	_, relativePath := objectstore.SplitTableDirectory(directory)
	return root + "/" + relativePath
}

// hasTableFiles reports whether the root of store has files of the table in directory, or of a copy of it.
func hasTableFiles(ctx context.Context, store *warehouse.Warehouse, directory string) (bool, error) {
	files, err := store.NewStore(store.Root()).ListFiles(ctx, getDirectoryInRoot(store.Root(), directory))
	return len(files) > 0, err
}
