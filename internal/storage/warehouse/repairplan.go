package warehouse

import (
	"path"
	"slices"

	"github.com/apache/iceberg-go"
)

// repairPlan is the content of a history without its damaged files.
type repairPlan struct {
	damagedFiles    []DamagedFile
	intactManifests []iceberg.ManifestFile
	// entriesBySpec has the entries for new manifests, by the ID of their partition spec.
	entriesBySpec map[int][]iceberg.ManifestEntry
	// totals describes the data files that the history retains.
	totals fileTotals
	// listedNames has the data files of the readable manifests, including the damaged ones.
	listedNames map[string]bool
	// baseRowCount is the row count before the loss.
	baseRowCount int64
	loss         *LostHistory
}

// planRepair ignores the elements of files that t does not reference.
func (t *Table) planRepair(files []DamagedFile, options RepairOptions) (*repairPlan, error) {
	plan := &repairPlan{entriesBySpec: map[int][]iceberg.ManifestEntry{}, listedNames: map[string]bool{}}
	snapshot := t.icebergTable.CurrentSnapshot()
	if snapshot == nil {
		return plan, nil
	}
	takeDamagedFile := func(location string) (DamagedFile, bool) {
		i := slices.IndexFunc(files, func(file DamagedFile) bool { return file.Location == location })
		if i < 0 {
			return DamagedFile{}, false
		}
		plan.damagedFiles = append(plan.damagedFiles, files[i])
		return files[i], true
	}
	var manifests []iceberg.ManifestFile
	var err error
	_, hasLostEntries := takeDamagedFile(snapshot.ManifestList)
	if !hasLostEntries {
		if manifests, err = t.readManifestList(snapshot); err != nil {
			return nil, err
		}
	}
	var listedTotals fileTotals
	for _, manifest := range manifests {
		if _, isDamaged := takeDamagedFile(manifest.FilePath()); isDamaged || isManifestEmpty(manifest) {
			hasLostEntries = hasLostEntries || !isManifestEmpty(manifest)
			continue
		}
		entries, err := t.readDataEntries(manifest)
		if err != nil {
			return nil, err
		}
		var intactEntries []iceberg.ManifestEntry
		for _, entry := range entries {
			plan.listedNames[path.Base(entry.DataFile().FilePath())] = true
			listedTotals.addFile(entry.DataFile())
			if file, isDamaged := takeDamagedFile(entry.DataFile().FilePath()); isDamaged {
				plan.loss = mergeLosses(plan.loss, newExtentLoss(file.Extent))
			} else {
				intactEntries = append(intactEntries, entry)
				plan.totals.addFile(entry.DataFile())
			}
		}
		if specID := int(manifest.PartitionSpecID()); len(intactEntries) < len(entries) {
			plan.entriesBySpec[specID] = append(plan.entriesBySpec[specID], intactEntries...)
		} else {
			plan.intactManifests = append(plan.intactManifests, manifest)
		}
	}
	plan.baseRowCount = listedTotals.rowCount
	if hasLostEntries {
		snapshotTotals := readSnapshotTotals(snapshot)
		plan.baseRowCount = snapshotTotals.rowCount
		err = t.recoverEntries(plan, snapshotTotals.subtract(listedTotals), options)
	}
	return plan, err
}
