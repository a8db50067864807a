package warehouse

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

const (
	// lostHistoryProperty holds the LostHistory of each repair, as a JSON array.
	lostHistoryProperty = "kyma.lost-history"
	// maxLostHistoryCount limits the size of that property. The oldest elements are merged.
	maxLostHistoryCount = 16
)

// LostHistory describes the rows that a history lost with its damaged files. It has only cluster times, because the
// rest of an LSN contains a document key. Its JSON tags are stored names.
type LostHistory struct {
	// RowCount is nil if it is unknown.
	RowCount *int64 `json:"rows,omitempty"`
	// From and To bound the source times of the rows inclusively, in whole seconds. The time of a snapshot's row is the
	// start of that snapshot. From is zero if it is unknown.
	From       time.Time `json:"from,omitzero"`
	To         time.Time `json:"to"`
	RepairedAt time.Time `json:"repaired_at"`
}

// newUnknownLoss returns the LostHistory of any number of rows, from any time until now.
func newUnknownLoss() *LostHistory {
	now := time.Now().UTC().Truncate(time.Second)
	return &LostHistory{To: now, RepairedAt: now}
}

// newExtentLoss returns the LostHistory of the rows of lostExtent.
func newExtentLoss(lostExtent Extent) *LostHistory {
	loss := newUnknownLoss()
	loss.RowCount = &lostExtent.RowCount
	if position, ok := change.ParseLSNPosition(lostExtent.MinLSN); ok {
		loss.From = position.Time()
	}
	if position, ok := change.ParseLSNPosition(lostExtent.MaxLSN); ok {
		loss.To = position.Time()
	}
	return loss
}

// mergeLosses returns a LostHistory that covers earlier, which may be nil, and later.
func mergeLosses(earlier, later *LostHistory) *LostHistory {
	if earlier == nil {
		return later
	}
	merged := *later
	merged.RowCount = nil
	if earlier.RowCount != nil && later.RowCount != nil {
		merged.RowCount = new(*earlier.RowCount + *later.RowCount)
	}
	if earlier.From.Before(merged.From) {
		merged.From = earlier.From
	}
	if earlier.To.After(merged.To) {
		merged.To = earlier.To
	}
	return &merged
}

func (l LostHistory) String() string {
	rows := "an unknown number of rows"
	if l.RowCount != nil {
		rows = humanize.Comma(*l.RowCount) + " " + english.PluralWord(int(*l.RowCount), "row", "")
	}
	if l.From.IsZero() {
		return fmt.Sprintf("%s, from an unknown time to %s", rows, l.To.Format(time.RFC3339))
	}
	return fmt.Sprintf("%s, from %s to %s", rows, l.From.Format(time.RFC3339), l.To.Format(time.RFC3339))
}

// ListLostHistory returns the losses that repairs of the history have recorded, oldest first. The state at a time can
// be wrong if that time is not before From, unless a snapshot that started after To was complete by then.
func (t *Table) ListLostHistory() (losses []LostHistory) {
	_ = json.Unmarshal([]byte(t.Property(lostHistoryProperty)), &losses) // The property is usually absent.
	return losses
}

// IsRepairIncomplete reports whether a repair has removed rows that no snapshot has superseded yet.
func (t *Table) IsRepairIncomplete() bool {
	var rowLoss RowLoss
	_ = json.Unmarshal([]byte(t.Property(rowLossProperty)), &rowLoss) // GetRowLoss reports an invalid value.
	return len(rowLoss.Namespaces) > 0 && t.Property(lostHistoryProperty) != ""
}

// appendLostHistory returns the value of lostHistoryProperty for losses, followed by loss.
func appendLostHistory(losses []LostHistory, loss LostHistory) string {
	if len(losses) >= maxLostHistoryCount {
		losses[1] = *mergeLosses(&losses[0], &losses[1])
		losses = losses[1:]
	}
	lossesJSON, _ := json.Marshal(append(losses, loss)) // Every member is serializable.
	return string(lossesJSON)
}
