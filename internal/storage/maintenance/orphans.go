package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
	"uuid"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// metadataGracePeriod is the maximum grace period of a metadata file, which a query reads only during planning.
	metadataGracePeriod = 5 * time.Minute
	// orphanListPrefix is the file name prefix of an orphanList. It includes the format version.
	orphanListPrefix      = "unreferenced-1-"
	maxConcurrentRemovals = 8
	// foreignFileRetention is how long another engine has to commit a file. It is the default of Iceberg's own
	// orphan file removal.
	foreignFileRetention = 3 * 24 * time.Hour
)

// orphanList maps the name of each unreferenced file to the time at which it was first found unreferenced, in Unix
// seconds rounded up.
//
// The grace period cannot start at the file's modification time: an old extent may have been replaced just after a
// query started to read it.
type orphanList map[string]int64

// OrphanCounts counts the files that an orphan removal deleted or retained.
type OrphanCounts struct {
	RemovedCount int
	// PendingCount counts the files that are within their grace period.
	PendingCount int
	// ForeignCount counts the files that were retained because another engine may still commit them.
	ForeignCount int
	// pending is nil if PendingCount is 0.
	pending *pendingOrphans
}

// addLaterRemoval accumulates the removed files. The other counts describe the table after the last removal.
func (c *OrphanCounts) addLaterRemoval(later OrphanCounts) {
	later.RemovedCount += c.RemovedCount
	*c = later
}

// removeOrphans deletes the files that have been unreferenced for gracePeriod: replaced data, the files of expired
// snapshots, and the uncommitted files of killed writers.
func (t *tableMaintainer) removeOrphans(
	ctx context.Context, gracePeriod time.Duration,
) (counts OrphanCounts, err error) {
	err = t.retryOnConflict(ctx, func() (err error) {
		counts, err = t.removeOrphansOnce(ctx, gracePeriod)
		return err
	})
	return counts, err
}

func (t *tableMaintainer) removeOrphansOnce(ctx context.Context, gracePeriod time.Duration) (OrphanCounts, error) {
	version, err := t.getCurrentVersion()
	if err != nil || !version.IsGCEnabled() {
		return OrphanCounts{}, err
	}
	files, err := version.ListFiles()
	if err != nil {
		return OrphanCounts{}, err
	}
	_, obsoleteRecords, err := version.ReadExpiryRecords(files)
	if err != nil {
		return OrphanCounts{}, err
	}
	knownOrphans, listFiles, err := readOrphanLists(version, files)
	if err == nil {
		version, err = t.loadLatestVersion()
	}
	var references warehouse.ReferenceReader
	foreignCount := 0
	if err == nil {
		files, foreignCount, err = t.findOrphans(version, &references, files, knownOrphans)
	}
	hasNewOrphans := slices.ContainsFunc(files, func(file warehouse.File) bool {
		return knownOrphans[file.Name()] == 0
	})
	if err == nil && hasNewOrphans {
		tableUUID := version.GetUUID()
		version, err = t.commitFence(ctx, false)
		if err == nil && version.GetUUID() != tableUUID { // The previous table may only have been renamed.
			err = warehouse.ErrConflict
		}
		if err == nil {
			files, _, err = findUnreferencedFiles(version, &references, files)
		}
	}
	if err != nil {
		return OrphanCounts{}, err
	}
	expiredFiles, pendingList := partitionByExpiry(files, knownOrphans, gracePeriod, time.Now())
	counts := OrphanCounts{
		RemovedCount: len(expiredFiles), PendingCount: len(pendingList), ForeignCount: foreignCount,
	}
	if len(pendingList) > 0 {
		isExpired := func(file warehouse.File) bool { return pendingList[file.Name()] == 0 }
		counts.pending = &pendingOrphans{slices.DeleteFunc(files, isExpired), pendingList, version.Table}
	}
	if len(pendingList) > 0 && len(listFiles) == 1 && maps.Equal(pendingList, knownOrphans) {
		listFiles = nil
	} else if len(pendingList) > 0 {
		encoded, _ := json.Marshal(pendingList) // Marshal cannot fail for this type.
		err = version.WriteFile(version.GetMetadataLocation(orphanListPrefix+uuid.New().String()+".json"), encoded)
	}
	// Expired files are deleted even if the new list could not be written, because the disk may be full.
	if err == nil {
		expiredFiles = append(expiredFiles, listFiles...)
	}
	return counts, errors.Join(err, removeFiles(ctx, version, append(expiredFiles, obsoleteRecords...)))
}

func partitionByExpiry(
	files []warehouse.File, knownOrphans orphanList, gracePeriod time.Duration, now time.Time,
) (expiredFiles []warehouse.File, pendingList orphanList) {
	pendingList = orphanList{}
	for _, file := range files {
		firstSeenSeconds := knownOrphans[file.Name()]
		if firstSeenSeconds == 0 {
			firstSeenSeconds = now.Unix() + 1
		}
		fileGracePeriod := gracePeriod
		if !file.IsContentFile() {
			fileGracePeriod = min(gracePeriod, metadataGracePeriod)
		}
		if fileGracePeriod <= MinDuration || now.Sub(time.Unix(firstSeenSeconds, 0)) >= fileGracePeriod {
			expiredFiles = append(expiredFiles, file)
		} else {
			pendingList[file.Name()] = firstSeenSeconds
		}
	}
	return expiredFiles, pendingList
}

// readOrphanLists merges the orphan lists among files. Concurrent orphan removals each write one list.
func readOrphanLists(
	version *warehouse.Version, files []warehouse.File,
) (knownOrphans orphanList, listFiles []warehouse.File, err error) {
	knownOrphans = orphanList{}
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), orphanListPrefix) {
			continue
		}
		encoded, err := version.ReadFile(file.Location)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		_ = json.Unmarshal(encoded, &knownOrphans) // A missing or invalid list only restarts its files' grace periods.
		listFiles = append(listFiles, file)
	}
	return knownOrphans, listFiles, nil
}

// findOrphans returns the unreferenced files, except those that another engine may still commit, which it counts. The
// files in knownOrphans have already passed that check.
func (t *tableMaintainer) findOrphans(
	version *warehouse.Version, references *warehouse.ReferenceReader, files []warehouse.File, knownOrphans orphanList,
) ([]warehouse.File, int, error) {
	orphans, referencedFiles, err := findUnreferencedFiles(version, references, files)
	if err != nil {
		return nil, 0, err
	}
	committedFiles, _, err := version.ReadExpiryRecords(files)
	if err != nil {
		return nil, 0, err
	}
	candidates := slices.DeleteFunc(slices.Clone(orphans), func(file warehouse.File) bool {
		return knownOrphans[file.Name()] != 0
	})
	droppedFiles, err := t.findDroppedTableFiles(version, candidates)
	if err != nil {
		return nil, 0, err
	}
	candidates = slices.DeleteFunc(candidates, func(file warehouse.File) bool {
		return committedFiles[file.Name()] || droppedFiles[file.Name()] ||
			time.Since(file.ModTime) > foreignFileRetention
	})
	foreignFiles, err := version.FindForeignFiles(candidates, files, referencedFiles)
	orphans = slices.DeleteFunc(orphans, func(file warehouse.File) bool { return foreignFiles[file.Name()] })
	return orphans, len(foreignFiles), err
}

// findUnreferencedFiles returns the files that version does not reference, and the set of referenced names. It ignores
// the file types that no commit writes.
func findUnreferencedFiles(
	version *warehouse.Version, references *warehouse.ReferenceReader, files []warehouse.File,
) ([]warehouse.File, map[string]bool, error) {
	referencedFiles, err := references.ListReferencedFiles(version.Table)
	return slices.DeleteFunc(slices.Clone(files), func(file warehouse.File) bool {
		return referencedFiles[file.Name()] || !file.IsTableFile()
	}), referencedFiles, err
}

// findDroppedTableFiles returns the names of the files of the dropped current-state tables whose metadata is in files.
// The metadata of any other table is an error, because its data files would otherwise be deleted as orphans.
func (t *tableMaintainer) findDroppedTableFiles(
	version *warehouse.Version, files []warehouse.File,
) (map[string]bool, error) {
	otherMetadata, err := version.ReadOtherMetadata(files)
	if err != nil || len(otherMetadata) == 0 {
		return nil, err
	}
	for _, metadata := range otherMetadata {
		if !version.IsCurrentState() || !metadata.IsCurrentState() {
			return nil, fmt.Errorf("the table directory also contains another table, possibly a renamed or dropped "+
				"one, so no file was removed. If that table is not needed, delete its metadata files, such as %s",
				metadata.Location)
		}
	}
	if err := t.history.checkExclusiveDirectory(); err != nil {
		return nil, err
	}
	return version.ListDroppedTableFiles(otherMetadata)
}

// checkExclusiveDirectory returns an error if the directory of a history also contains another table. That table may be
// in another catalog, together with a current-state table that this catalog does not show.
func (t *tableMaintainer) checkExclusiveDirectory() error {
	version, err := t.getCurrentVersion()
	if err != nil {
		return err
	}
	files, err := version.ListFiles()
	if err == nil {
		_, err = t.findDroppedTableFiles(version, files)
	}
	return err
}

// removeFiles deletes data files before manifests, because a manifest may be the only record that another engine's data
// file was committed.
func removeFiles(ctx context.Context, version *warehouse.Version, files []warehouse.File) error {
	for _, removesData := range []bool{true, false} {
		var group errgroup.Group
		group.SetLimit(maxConcurrentRemovals)
		for _, file := range files {
			if ctx.Err() == nil && file.IsContentFile() == removesData {
				group.Go(func() error { return version.RemoveFile(file.Location) })
			}
		}
		if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
