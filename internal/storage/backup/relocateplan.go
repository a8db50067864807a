package backup

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/tablecopy"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// relocation is the plan of Relocate. Making it changes nothing.
type relocation struct {
	options RelocateOptions
	root    string
	store   objectstore.Store

	moves []*tableMove
	// isInRoot has the result of formatEntryKey for each table that needs no registration.
	isInRoot map[string]bool
	// isPending has the result of formatEntryKey for each table that has an entrySwap.
	isPending       map[string]bool
	isImportPending bool
	// importedState is nil unless the tables come from another catalog.
	importedState     map[string][]byte
	runningStatusKeys []string
}

// tableMove is a table to register at the new location.
type tableMove struct {
	// entry is the table as the original's catalog has it.
	entry warehouse.CatalogEntry
	// directory and metadataLocation are in the new location.
	directory        string
	metadataLocation string
	// needsRewrite is false if the files are already written for directory, as those of a backup are.
	needsRewrite bool
}

func planRelocation(ctx context.Context, options RelocateOptions) (_ *relocation, err error) {
	plan := &relocation{options: options, isInRoot: map[string]bool{}, isPending: map[string]bool{}}
	if plan.root, plan.store, err = options.Warehouse.OpenStore(ctx); err != nil {
		return nil, err
	}
	// store is nil if the catalog has not been initialized.
	store, openErr := options.Warehouse.Open(ctx)
	if objectstore.IgnoreNotExist(openErr) != nil {
		return nil, openErr
	}
	var outsideEntries []warehouse.CatalogEntry
	if store != nil {
		defer store.Close()
		if outsideEntries, err = plan.readCatalog(ctx, store); err != nil {
			return nil, err
		}
	}
	if options.OriginalCatalog == "" && !plan.isImportPending {
		if err := plan.planMovesInCatalog(ctx, store, outsideEntries); err != nil {
			return nil, err
		}
	}
	isCatalogUsed := len(plan.moves)+len(plan.isInRoot)+len(plan.isPending) > 0
	if plan.isImportPending || !isCatalogUsed {
		if err := plan.planImport(ctx, store, outsideEntries); err != nil {
			return nil, err
		}
	}
	if !isCatalogUsed && len(plan.moves) == 0 {
		return nil, errors.Join(openErr, fmt.Errorf("%s has the files of no table in the catalog: check the location. "+
			"If the catalog is new, pass that of the original with --from-catalog", options.Warehouse))
	}
	return plan, runConcurrently(ctx, plan.moves, plan.checkFiles)
}

// readCatalog records what earlier runs have done, and returns the other entries.
func (p *relocation) readCatalog(
	ctx context.Context, store *warehouse.Warehouse,
) (outsideEntries []warehouse.CatalogEntry, _ error) {
	if err := store.Catalog().CheckIntegrity(ctx); err != nil {
		return nil, fmt.Errorf("%w. %s", err, incompleteCopyRemedy)
	}
	swaps, err := readSwaps(ctx, store)
	if err != nil {
		return nil, err
	}
	for _, swap := range swaps {
		p.isPending[formatEntryKey(store, swap.Entry)] = true
	}
	if _, p.isImportPending, err = store.StateStore().Get(ctx, importKey); err != nil {
		return nil, err
	}
	if p.runningStatusKeys, err = listRunningStatusKeys(ctx, store); err != nil {
		return nil, err
	}
	entries, err := store.ListCatalogEntries(ctx)
	for _, entry := range entries {
		originalRoot, _ := objectstore.SplitTableDirectory(entry.GetDirectory())
		switch {
		case !store.ContainsEntry(entry):
			outsideEntries = append(outsideEntries, entry)
		case !objectstore.IsSameLocation(originalRoot, p.root):
			return nil, fmt.Errorf("a symbolic link makes %s share the directory of table %s with %s: "+
				"replace the link with a copy of the directory", p.options.Warehouse, entry.Name,
				trimFileScheme(originalRoot))
		default:
			p.isInRoot[formatEntryKey(store, entry)] = true
		}
	}
	return outsideEntries, err
}

// planMovesInCatalog plans to point the entries of the warehouse's own catalog to the new location.
func (p *relocation) planMovesInCatalog(
	ctx context.Context, store *warehouse.Warehouse, entries []warehouse.CatalogEntry,
) error {
	if len(entries) == 0 {
		return nil
	}
	if err := p.addMoves(ctx, store, store, entries); err != nil || len(p.moves) == 0 {
		return err
	}
	hasRunningPipeline := len(p.runningStatusKeys) > 0
	isCatalogCopied := p.isCatalogInRoot()
	if isCatalogCopied && !hasRunningPipeline {
		return nil
	}
	originalEntry := p.moves[0].entry
	originalRoot, _ := objectstore.SplitTableDirectory(originalEntry.GetDirectory())
	originalFiles, err := store.NewStore(originalRoot).ListFiles(ctx, originalEntry.GetDirectory()+"/metadata")
	mayExist := len(originalFiles) > 0 || err != nil
	switch {
	case isCatalogCopied && mayExist: // The pipeline uses the original's own catalog.
		return nil
	case hasRunningPipeline:
		return fmt.Errorf("a pipeline is running with this catalog, on the tables in %s: stop it first",
			trimFileScheme(originalRoot))
	case mayExist && !p.options.TakesOver:
		return fmt.Errorf("the original in %s may still be in use, and has the same catalog. To keep both usable, "+
			"give this warehouse a new catalog, and pass the original's with --from-catalog. To use only this "+
			"warehouse, stop the original's pipelines and pass --take-over", trimFileScheme(originalRoot))
	}
	return nil
}

// isCatalogInRoot reports whether the catalog is a file in the warehouse, and was therefore copied with it.
func (p *relocation) isCatalogInRoot() bool {
	config := p.options.Warehouse
	catalogPath, isFile := strings.CutPrefix(config.Catalog, "sqlite:")
	if config.Catalog == "" {
		catalogPath = path.Join(config.Location, catalog.FileName)
		isFile = true
	}
	root, rootErr := resolveRoot(config)
	catalogPath, pathErr := resolvePath(catalogPath)
	return isFile && config.IsLocal() && rootErr == nil && pathErr == nil && strings.HasPrefix(catalogPath, root)
}

// planImport plans to fill the catalog of store from OriginalCatalog, or else from the catalog file in the root.
func (p *relocation) planImport(
	ctx context.Context, store *warehouse.Warehouse, outsideEntries []warehouse.CatalogEntry,
) error {
	config := p.options.Warehouse
	config.Catalog = p.options.OriginalCatalog
	config.Properties = p.options.OriginalProperties
	if config.Catalog == "" {
		download, err := downloadCatalog(ctx, p.store, p.root)
		if err != nil {
			return err
		}
		defer download.removeDirectory()
		if !download.exists && p.isImportPending {
			return errors.New("an import of another catalog was interrupted: pass the same --from-catalog again")
		}
		if !download.exists {
			return nil
		}
		config.Catalog = download.getAddress()
		config.Properties = p.options.Warehouse.Properties
	}
	original, err := config.Open(ctx)
	if err != nil {
		return fatal.PrefixCause("cannot read the original's catalog", err)
	}
	defer original.Close()
	if err := original.Catalog().CheckIntegrity(ctx); err != nil {
		return fmt.Errorf("%w. %s", err, incompleteCopyRemedy)
	}
	if p.importedState, err = readState(ctx, original); err != nil {
		return err
	}
	entries, err := original.ListCatalogEntries(ctx)
	if err != nil {
		return err
	}
	if err := p.addMoves(ctx, store, original, entries); err != nil {
		return err
	}
	for _, entry := range outsideEntries {
		kind := store.Catalog().Kind()
		hasSameName := func(move *tableMove) bool {
			return formatEntryKey(store, move.entry) == formatEntryKey(store, entry)
		}
		if kind == catalog.SQLite || kind == catalog.Postgres || slices.ContainsFunc(p.moves, hasSameName) {
			return fmt.Errorf("the catalog already has table %s, in %s: import into an empty catalog",
				entry.Name, trimFileScheme(entry.GetDirectory()))
		}
	}
	return nil
}

// addMoves adds a move for each of entries, which are from the catalog of original, unless store has that table. It
// omits the tables of other warehouses in a shared catalog: those whose root has no table that was copied.
func (p *relocation) addMoves(
	ctx context.Context, store, original *warehouse.Warehouse, entries []warehouse.CatalogEntry,
) error {
	isCopiedRoot := map[string]bool{}
	for _, entry := range entries {
		originalRoot, _ := objectstore.SplitTableDirectory(entry.GetDirectory())
		if isCopiedRoot[originalRoot] {
			continue
		}
		hasFiles, err := hasTableFiles(ctx, original, entry.GetDirectory())
		if err != nil {
			return err
		}
		isCopiedRoot[originalRoot] = hasFiles
	}
	for _, entry := range entries {
		originalRoot, _ := objectstore.SplitTableDirectory(entry.GetDirectory())
		key := formatEntryKey(store, entry)
		if isCopiedRoot[originalRoot] && !p.isInRoot[key] && !p.isPending[key] {
			directory := getDirectoryInRoot(p.root, entry.GetDirectory())
			p.moves = append(p.moves, &tableMove{entry: entry, directory: directory})
		}
	}
	return nil
}

// checkFiles selects a state of the table whose files are all present.
//
// If a pipeline ran during the copy, the version hint can name a later state than the catalog does. That state is
// preferred, because a table may be ahead of the checkpoints, and the files of the earlier one may have been deleted.
func (p *relocation) checkFiles(ctx context.Context, move *tableMove) error {
	catalogLocation := move.directory + "/metadata/" + path.Base(move.entry.MetadataLocation)
	hintedMetadata, hintedLocation, err := warehouse.ReadHintedMetadata(ctx, p.store, move.directory)
	if err != nil {
		return err
	}
	candidates := []string{catalogLocation}
	if catalog.ParseMetadataVersion(hintedLocation) > catalog.ParseMetadataVersion(catalogLocation) {
		// The hint can also be that of a dropped table that had the directory.
		metadata, err := tablecopy.ReadMetadata(ctx, p.store, catalogLocation)
		if err != nil || metadata.TableUUID() == hintedMetadata.TableUUID() {
			candidates = []string{hintedLocation, catalogLocation}
		}
	}
	checker := tablecopy.NewCopier(tablecopy.Options{DryRun: true})
	directory := tablecopy.Directory{Store: p.store, Location: move.directory}
	for _, location := range candidates {
		var result tablecopy.Result
		if result, err = checker.CopyTable(ctx, location, directory, directory); err == nil {
			move.entry = move.entry.WithOriginalCase(result.SourceMetadata.Properties())
			move.metadataLocation = location
			move.needsRewrite = result.SourceMetadata.Location() != move.directory
			return nil
		}
		if _, isDamaged := errors.AsType[*catalog.DamagedFileError](err); !isDamaged {
			break
		}
	}
	return newIncompleteCopyError(move.entry, err)
}

const incompleteCopyRemedy = "The copy is incomplete, or was made while a pipeline was writing. Stop the pipeline " +
	"and copy the warehouse again, or use kyma-connect backup, which is safe beside a running pipeline."

// newIncompleteCopyError adds the table and, if a file is damaged, the remedy to err.
func newIncompleteCopyError(entry warehouse.CatalogEntry, err error) error {
	prefix := "cannot relocate table " + entry.Name.String()
	if damage, isDamaged := errors.AsType[*catalog.DamagedFileError](err); isDamaged {
		return fatal.New(fatal.TableFilesMissing, fmt.Errorf("%s: %w", prefix, damage), incompleteCopyRemedy)
	}
	return fatal.PrefixCause(prefix, err)
}

func (p *relocation) buildReport() RelocateReport {
	report := RelocateReport{
		ImportedEntryCount: len(p.importedState), IsResumed: len(p.isPending) > 0 || p.isImportPending,
	}
	for _, move := range p.moves {
		originalRoot, _ := objectstore.SplitTableDirectory(move.entry.GetDirectory())
		if move.needsRewrite && !slices.Contains(report.OriginalRoots, trimFileScheme(originalRoot)) {
			report.OriginalRoots = append(report.OriginalRoots, trimFileScheme(originalRoot))
		}
		if !move.entry.IsCurrentState {
			report.TableCount++
		}
	}
	return report
}
