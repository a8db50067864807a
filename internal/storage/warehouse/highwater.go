package warehouse

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// highWaterProperty holds the HighWaterMark of each namespace, as JSON. A rollback does not change it.
const highWaterProperty = "kyma.high-water-marks"

// HighWaterMark is an upper bound of the LSNs in a set of rows. It has only their cluster times, because the rest of a
// resume token contains a document key.
type HighWaterMark struct {
	// Stream is the maximum change.Position.LSN of a streamed row, or "".
	Stream string `json:"stream,omitempty"`
	// Snapshot is the position and the number of the latest snapshot, as POSITION-NUMBER, or "".
	Snapshot string `json:"snapshot,omitempty"`
}

// NewHighWaterMark returns the HighWaterMark of one LSN. It is zero if lsn has no position.
func NewHighWaterMark(lsn string) HighWaterMark {
	position, ok := change.ParseLSNPosition(lsn)
	if !ok {
		return HighWaterMark{}
	}
	if parts := strings.Split(lsn, "-"); len(parts) > 1 {
		return HighWaterMark{Snapshot: position.LSN() + "-" + parts[1]}
	}
	return HighWaterMark{Stream: position.LSN()}
}

// Merge returns the upper bound of m and other.
func (m HighWaterMark) Merge(other HighWaterMark) HighWaterMark {
	return HighWaterMark{Stream: max(m.Stream, other.Stream), Snapshot: max(m.Snapshot, other.Snapshot)}
}

// parseHighWaterMarks returns an empty map for an absent or invalid property.
func parseHighWaterMarks(marksJSON string) map[string]HighWaterMark {
	var storedMarks map[string]HighWaterMark
	_ = json.Unmarshal([]byte(marksJSON), &storedMarks)
	marks := map[string]HighWaterMark{}
	maps.Copy(marks, storedMarks)
	return marks
}

// mergeHighWaterMarks returns the value of highWaterProperty after a commit of rows with the given marks.
func (t *Table) mergeHighWaterMarks(addedMarks map[string]HighWaterMark) string {
	marks := parseHighWaterMarks(t.Property(highWaterProperty))
	for namespace, mark := range addedMarks {
		marks[namespace] = marks[namespace].Merge(mark)
	}
	marksJSON, _ := json.Marshal(marks) // Encoding a map of strings cannot fail.
	return string(marksJSON)
}

// getHighWaterMarks returns the mark of each namespace from marksJSON, a value of highWaterProperty. A namespace that
// has no mark gets the upper bound from the summaries of the retained snapshots.
func (t *Table) getHighWaterMarks(marksJSON string, namespaces []string) map[string]HighWaterMark {
	var summaryMark HighWaterMark
	for _, snapshot := range t.icebergTable.Metadata().Snapshots() {
		if isOwnSnapshot(&snapshot) {
			summaryMark = summaryMark.Merge(NewHighWaterMark(snapshot.Summary.Properties[maxLSNKey]))
		}
	}
	marks := parseHighWaterMarks(marksJSON)
	for _, namespace := range namespaces {
		if _, ok := marks[namespace]; !ok {
			marks[namespace] = summaryMark
		}
	}
	return marks
}
