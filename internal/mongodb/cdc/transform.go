package cdc

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// noTransformDigest is the digest of a collection to which no option and no processor applies.
const noTransformDigest = "none"

// computeTransformDigest returns the digest of the options and the processors that apply to namespace.
// Checkpoints store it: a change to this encoding gives every transformed collection a new snapshot.
func (c *Config) computeTransformDigest(namespace change.Namespace) string {
	processorDigest := ""
	if c.GetProcessorDigest != nil {
		processorDigest = c.GetProcessorDigest(namespace)
	}
	options := c.Selection.GetCollectionOptions(namespace)
	entryOptions := options.FormatEntryOptions()
	if processorDigest == "" && len(options.ExcludedFields) == 0 && entryOptions == "" {
		return noTransformDigest
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q%s", options.ExcludedFields, processorDigest, entryOptions))
	return fmt.Sprintf("%x", digest[:8])
}

// compareTransforms returns, by collection, the digests that differ from those in the checkpoint. It also returns the
// collections that have rows written under another transform.
func (r *databaseReader) compareTransforms() (digests map[string]string, outdatedNames []string) {
	sent := r.tracker.Sent()
	digests = map[string]string{}
	outdatedNames = slices.Clone(sent.OutdatedCollections)
	names := slices.AppendSeq(slices.Collect(maps.Keys(sent.TransformDigests)), maps.Keys(sent.Collections))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		digest := r.config.computeTransformDigest(r.getNamespace(name))
		savedDigest, isRecorded := sent.TransformDigests[name]
		if digest == savedDigest || !r.filter.Matches(name) {
			continue
		}
		digests[name] = digest
		if isRecorded {
			outdatedNames = append(outdatedNames, name)
		} else if digest != noTransformDigest {
			r.config.Log.Warnf("The checkpoint of %[1]s does not record its exclude_fields and processors. "+
				"If they changed after its snapshot, run kyma-connect resync %[1]s. "+erasureHint, r.getNamespace(name))
		}
	}
	slices.Sort(outdatedNames)
	isUnselected := func(name string) bool { return !r.filter.Matches(name) }
	return digests, slices.DeleteFunc(slices.Compact(outdatedNames), isUnselected)
}

// erasureHint ends a format string whose first argument is a namespace.
const erasureHint = "The history keeps the old values. After the snapshot, remove an excluded field with " +
	"kyma-connect erase %[1]s --field PATH, or all earlier versions with kyma-connect compact --purge."

// logOutdatedCollections logs, for each of names, what happens to its rows that were written under another transform.
func (r *databaseReader) logOutdatedCollections(names []string) {
	for _, name := range names {
		if r.config.SnapshotMode == SnapshotNever {
			r.config.Log.Warnf("exclude_fields, collection_options or a processor of %[1]s has changed, and "+
				"snapshot: never takes no new snapshot: its existing rows keep their old values. To replace them, "+
				"run kyma-connect resync %[1]s. "+erasureHint, r.getNamespace(name))
			continue
		}
		r.config.Log.Warnf("exclude_fields, collection_options or a processor of %[1]s has changed, so it gets a "+
			"new snapshot. "+erasureHint, r.getNamespace(name))
	}
}

// scheduleOutdatedCollections returns staleNames with each of outdatedNames whose snapshot can start, and the
// outdatedNames whose snapshot cannot.
func (r *databaseReader) scheduleOutdatedCollections(
	staleNames, outdatedNames []string,
) (scheduledNames, deferredNames []string) {
	if !r.isPastCommittedRows && !r.config.isSnapshotOnly() {
		return staleNames, outdatedNames
	}
	for _, name := range outdatedNames {
		_, exists := r.collections[name]
		switch {
		case slices.Contains(staleNames, name):
		case !exists && r.tracker.Sent().Collections[name] == nil:
			// The collection was dropped, so its current state is empty.
		case r.config.SnapshotMode == SnapshotNever:
			deferredNames = append(deferredNames, name)
		default:
			staleNames = append(staleNames, name)
		}
	}
	return staleNames, deferredNames
}

func (r *databaseReader) isOutdatedSnapshotDue() bool {
	isPermitted := r.config.SnapshotMode != SnapshotNever || r.hasPendingResync()
	return len(r.tracker.Sent().OutdatedCollections) > 0 && !r.isPastCommittedRows && isPermitted
}
