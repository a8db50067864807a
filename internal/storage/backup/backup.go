// Package backup copies a warehouse to another location, and adapts one that was moved or copied by other means.
//
// backup.go is the procedure of a backup, source.go reads the warehouse, and target.go and publish.go check and update
// the copy. relocate.go and relocateplan.go are the procedure of a relocation. Both use tablecopy for the files.
//
// A checkpoint must never be ahead of a table, and a current-state table never ahead of its history. So a backup reads
// the state, each current-state table and its history in that order, and publishes them in the opposite order.
package backup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/tablecopy"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// maxConcurrentTables hides the latency of the requests for small tables. tablecopy limits the transfers.
const maxConcurrentTables = 8

// Options are the parameters of Run.
type Options struct {
	// Source and Target may be in an object store and have no catalog. Their catalog is then the object catalog.db.
	Source warehouse.Config
	Target warehouse.Config
	// DryRun makes the checks and the Report of a backup, and changes nothing.
	DryRun bool
}

// Report describes a backup.
type Report struct {
	// TableCount counts the histories, each of which can have a current-state table.
	TableCount       int
	StateEntryCount  int
	WrittenFileCount int64
	WrittenBytes     int64
	// RemovedTables and RemovedFileCount are what the target had, and the source does not have.
	RemovedTables    []string
	RemovedFileCount int
	// SkippedNames are the namespaces and tables of a shared catalog that are denied, or belong to another program.
	SkippedNames []string
}

// Run makes the target a consistent copy of the source. The target must be empty, or an unchanged backup of the source.
func Run(ctx context.Context, options Options) (Report, error) {
	if err := checkLocations(options.Source, options.Target); err != nil {
		return Report{}, err
	}
	source, err := openSource(ctx, options.Source)
	if err != nil {
		return Report{}, err
	}
	defer source.Close()
	target, err := openTarget(ctx, options)
	if err != nil {
		return Report{}, err
	}
	defer target.Close()
	if err := target.checkAcceptsSource(ctx, source); err != nil {
		return Report{}, err
	}
	if options.DryRun {
		report, _, err := prepareUpdate(ctx, source, target, tablecopy.Options{DryRun: true})
		return report, err
	}
	if err := target.writeMarker(ctx); err != nil {
		return Report{}, err
	}
	lock, err := acquireLock(ctx, target.store, target.root)
	if err != nil {
		return Report{}, err
	}
	report, err := updateTarget(source, target, lock)
	return report, lock.release(err)
}

func updateTarget(source *source, target *target, lock *targetLock) (Report, error) {
	if err := target.createCatalog(lock.ctx); err != nil {
		return Report{}, err
	}
	options := tablecopy.Options{SyncsExistingFiles: lock.wasAbandoned}
	report, update, err := prepareUpdate(lock.ctx, source, target, options)
	if err != nil {
		return Report{}, err
	}
	if err := lock.checkOwnership(); err != nil {
		return Report{}, err
	}
	return report, update.apply(lock.ctx)
}

// prepareUpdate copies the files of the source. The previous backup is unchanged until the update is applied.
func prepareUpdate(
	ctx context.Context, source *source, target *target, options tablecopy.Options,
) (Report, *targetUpdate, error) {
	copier := tablecopy.NewCopier(options)
	content, err := source.copyContent(ctx, copier, tablecopy.Directory{Store: target.store, Location: target.root})
	if err != nil {
		return Report{}, nil, err
	}
	report := Report{StateEntryCount: len(content.state), SkippedNames: content.skippedNames}
	report.WrittenFileCount, report.WrittenBytes = copier.CountWrites()
	for _, table := range content.tables {
		if !table.IsCurrentState {
			report.TableCount++
		}
	}
	// The copy can take hours, in which a pipeline may have started on the target.
	inventory, err := target.readInventory(ctx)
	if err != nil {
		return Report{}, nil, err
	}
	update, err := target.planUpdate(inventory, content)
	if err != nil {
		return Report{}, nil, err
	}
	report.RemovedTables = update.listRemovedNames()
	report.RemovedFileCount = len(update.listObsoleteFiles())
	return report, update, nil
}

// checkLocations rejects a target that overlaps the source.
func checkLocations(source, target warehouse.Config) error {
	sourceRoot, sourceErr := resolveRoot(source)
	targetRoot, targetErr := resolveRoot(target)
	switch {
	case sourceErr != nil || targetErr != nil:
		return errors.Join(sourceErr, targetErr)
	case sourceRoot == targetRoot:
		return fmt.Errorf("the target %s is the warehouse itself: choose another location", target)
	case strings.HasPrefix(targetRoot, sourceRoot):
		return fmt.Errorf("the target %s is inside the warehouse %s: choose a location outside it", target, source)
	case strings.HasPrefix(sourceRoot, targetRoot):
		return fmt.Errorf("the target %s contains the warehouse %s: choose an empty location", target, source)
	}
	return nil
}
