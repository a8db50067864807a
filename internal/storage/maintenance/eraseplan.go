package maintenance

import (
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// observeBounds reports whether an erasure need not scan file, and if so observes the rows at its LSN bounds. The
// bounds must show that it has no selected row and no truncate record, and one class of LSNs of one collection.
func (p *purgePlan) observeBounds(file warehouse.Extent) (isObserved bool) {
	truncateName := change.Truncate.String()
	if p.selector == nil || p.selector.mayHaveRows(file) ||
		isWithinBounds(truncateName, truncateName, file.MinOp, file.MaxOp) ||
		file.MinNamespace == "" || file.MinNamespace != file.MaxNamespace ||
		file.MaxLSN == "" || getMergeClass(file.MinLSN) != getMergeClass(file.MaxLSN) {
		return false
	}
	for _, lsn := range []string{file.MinLSN, file.MaxLSN} {
		p.observeRow(&extent.Row{Namespace: file.MinNamespace, Op: change.Insert, LSN: []byte(lsn)}, true)
	}
	return true
}

// reportRow adds a classified row of an erasure to the report of its document.
func (p *purgePlan) reportRow(namespace *namespaceState, record purgeRecord, isPurged bool) {
	document := p.report.trackDocument(namespace.name, int(record.keyIndex))
	switch {
	case isPurged:
		document.RowCount++
		document.KeyRetention = max(document.KeyRetention, p.findKeyInPosition(namespace, record.lsn))
	case !record.isTombstone:
		document.LiveCount++
		document.IsInIncompleteSnapshot = document.IsInIncompleteSnapshot ||
			namespace.isInIncompleteSnapshot(record.lsn)
	case p.hasRelayedDeletes:
		document.KeyRetention = KeyRelayed
	case p.getLowWatermark(namespace.name) == "":
		document.KeyRetention = KeyWithoutCheckpoint
	default:
		document.KeyRetention = KeyAboveCheckpoint
	}
}

// findKeyInPosition returns the stored position that equals the resume token lsn, and therefore contains its key.
func (p *purgePlan) findKeyInPosition(namespace *namespaceState, lsn []byte) KeyRetention {
	switch {
	case change.IsSnapshotLSN(lsn):
		return KeyNotRetained
	case strings.HasPrefix(namespace.maxTruncateLSN, string(lsn)+"-"):
		return KeyInSnapshotLSN
	case p.getLowWatermark(namespace.name) == string(lsn):
		return KeyInCheckpoint
	}
	return KeyNotRetained
}
