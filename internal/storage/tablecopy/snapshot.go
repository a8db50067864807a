package tablecopy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/storage/catalog"
)

// sourceFile is a file that the source references.
type sourceFile struct {
	location string
	size     int64
	// damage is a *catalog.DamagedFileError once the file is known to be absent or invalid.
	damage error
	// newLocation and newSize describe the file in the target.
	newLocation string
	newSize     int64
}

// recordDamage stores err and returns nil if it is a *catalog.DamagedFileError, and otherwise returns err.
func (f *sourceFile) recordDamage(err error) error {
	if _, isDamage := errors.AsType[*catalog.DamagedFileError](err); isDamage {
		f.damage = err
		return nil
	}
	return err
}

// snapshot is the manifest list of an Iceberg snapshot.
type snapshot struct {
	sourceFile
	id int64
	// isRequired is true for the current snapshot, and for one that a tag or a branch references.
	isRequired bool
	// hasFiles is true if the summary counts at least one data file.
	hasFiles  bool
	content   []byte
	manifests []*manifest
}

// manifest is shared by the snapshots that list it.
type manifest struct {
	sourceFile
	content []byte
	// files has the files of the live entries.
	files []*contentFile
}

// readSnapshots reads the manifest lists and the manifests of metadata. It omits the damaged snapshots.
func (c *tableCopy) readSnapshots(metadata table.Metadata) ([]*snapshot, error) {
	requiredIDs := map[int64]bool{}
	for _, ref := range metadata.Refs() {
		requiredIDs[ref.SnapshotID] = true
	}
	if currentSnapshot := metadata.CurrentSnapshot(); currentSnapshot != nil {
		requiredIDs[currentSnapshot.SnapshotID] = true
	}
	var snapshots []*snapshot
	for _, stored := range slices.Backward(metadata.Snapshots()) {
		snapshots = append(snapshots, &snapshot{
			sourceFile: sourceFile{location: stored.ManifestList},
			id:         stored.SnapshotID,
			isRequired: requiredIDs[stored.SnapshotID],
			hasFiles:   stored.Summary != nil && stored.Summary.Properties.GetInt64("total-data-files", 0) > 0,
		})
	}
	err := runConcurrently(c.ctx, snapshots, func(snapshot *snapshot) error {
		return snapshot.recordDamage(c.readManifestList(snapshot))
	})
	if err != nil {
		return nil, err
	}
	manifestsByLocation := map[string]*manifest{}
	for _, snapshot := range snapshots {
		internFiles(snapshot.manifests, manifestsByLocation)
	}
	manifests := listManifests(snapshots)
	err = runConcurrently(c.ctx, manifests, func(manifest *manifest) error {
		return manifest.recordDamage(c.readManifest(manifest))
	})
	if err != nil {
		return nil, err
	}
	filesByLocation := map[string]*contentFile{}
	for _, manifest := range manifests {
		internFiles(manifest.files, filesByLocation)
	}
	return removeDamagedSnapshots(snapshots)
}

func (f *sourceFile) getLocation() string { return f.location }

// internFiles replaces each of files with the first file that had its location.
func internFiles[F interface{ getLocation() string }](files []F, filesByLocation map[string]F) {
	for i, file := range files {
		if firstFile, exists := filesByLocation[file.getLocation()]; exists {
			files[i] = firstFile
		} else {
			filesByLocation[file.getLocation()] = file
		}
	}
}

func (c *tableCopy) readManifestList(snapshot *snapshot) (err error) {
	if snapshot.content, err = c.readSourceFile(snapshot.location); err != nil {
		return err
	}
	err = scanAvro(snapshot.content, func(record avroRecord) error {
		snapshot.manifests = append(snapshot.manifests, &manifest{sourceFile: sourceFile{
			location: getField[string](record, "manifest_path"), size: getField[int64](record, "manifest_length"),
		}})
		return nil
	})
	// No file records the size of a manifest list, and one that is truncated after its header decodes as empty.
	if err != nil || (len(snapshot.manifests) == 0 && snapshot.hasFiles) {
		return c.newCorruptFileError(snapshot.location)
	}
	return nil
}

func (c *tableCopy) readManifest(manifest *manifest) (err error) {
	if manifest.content, err = c.readSourceFile(manifest.location); err != nil {
		return err
	}
	err = scanAvro(manifest.content, func(entry avroRecord) error {
		if getField[int32](entry, "status") != int32(iceberg.EntryStatusDELETED) {
			manifest.files = append(manifest.files, newContentFile(getField[avroRecord](entry, "data_file")))
		}
		return nil
	})
	if err != nil || int64(len(manifest.content)) != manifest.size {
		return c.newCorruptFileError(manifest.location)
	}
	return nil
}

// findDamage returns the damage of any file of s, or nil.
func (s *snapshot) findDamage() error {
	if s.damage != nil {
		return s.damage
	}
	for _, manifest := range s.manifests {
		if manifest.damage != nil {
			return manifest.damage
		}
		for _, file := range manifest.files {
			if file.damage != nil {
				return file.damage
			}
		}
	}
	return nil
}

// removeDamagedSnapshots returns the complete snapshots, or the damage of a required one.
func removeDamagedSnapshots(snapshots []*snapshot) (completeSnapshots []*snapshot, _ error) {
	for _, snapshot := range snapshots {
		damage := snapshot.findDamage()
		if damage == nil {
			completeSnapshots = append(completeSnapshots, snapshot)
		} else if snapshot.isRequired {
			return nil, damage
		}
	}
	return completeSnapshots, nil
}

func listManifests(snapshots []*snapshot) []*manifest {
	return listDistinct(snapshots, func(snapshot *snapshot) []*manifest { return snapshot.manifests })
}

func listContentFiles(snapshots []*snapshot) []*contentFile {
	return listDistinct(listManifests(snapshots), func(manifest *manifest) []*contentFile { return manifest.files })
}

// listDistinct returns each child of parents once.
func listDistinct[P any, C comparable](parents []P, getChildren func(P) []C) (children []C) {
	isListed := map[C]bool{}
	for _, parent := range parents {
		for _, child := range getChildren(parent) {
			if !isListed[child] {
				isListed[child] = true
				children = append(children, child)
			}
		}
	}
	return children
}

// rewriteFile stores content in place of file.
func (c *tableCopy) rewriteFile(file *sourceFile, content []byte) (err error) {
	file.newSize = int64(len(content))
	file.newLocation, err = c.storeRewrittenFile(file.location, content)
	return err
}

func (c *tableCopy) rewriteManifest(manifest *manifest, filesByLocation map[string]*contentFile) error {
	content, err := rewriteAvro(manifest.content, func(entry avroRecord) {
		record := getField[avroRecord](entry, "data_file")
		c.editFileRecord(record, filesByLocation[getField[string](record, "file_path")])
	})
	if err != nil {
		return fmt.Errorf("cannot rewrite the manifest %s: %w", manifest.location, err)
	}
	return c.rewriteFile(&manifest.sourceFile, content)
}

func (c *tableCopy) rewriteManifestList(snapshot *snapshot) error {
	remainingManifests := snapshot.manifests
	content, err := rewriteAvro(snapshot.content, func(record avroRecord) {
		record["manifest_path"] = remainingManifests[0].newLocation
		record["manifest_length"] = remainingManifests[0].newSize
		remainingManifests = remainingManifests[1:]
	})
	if err != nil {
		return fmt.Errorf("cannot rewrite the manifest list %s: %w", snapshot.location, err)
	}
	return c.rewriteFile(&snapshot.sourceFile, content)
}
