package warehouse

import (
	"strconv"
	"time"
)

const (
	// PurgeStateProperty holds the state that prevents a replay from restoring removed rows, as JSON. Its suffix is the
	// format version.
	PurgeStateProperty = "kyma.purged.1"
	// purgedUntilProperty and erasedAtProperty hold the fields of Removals, in Unix milliseconds, or 0.
	purgedUntilProperty = "kyma.purged-until"
	erasedAtProperty    = "kyma.erased-at"
)

// Removals describes what was deliberately removed from a history. It contains no key and no value.
type Removals struct {
	// PurgedUntil is an upper bound of the _kyma_event_at of the changes that superseded the purged rows. The history
	// may lack a version that was current before that time. It is zero if no purge has removed a row.
	PurgedUntil time.Time
	// ErasedAt is the last time at which an erasure removed rows or values, of any age. It is zero if none has.
	ErasedAt time.Time
}

// GetRemovals returns the Removals of a history. If a purge did not record its time, PurgedUntil is the time of a later
// commit.
func (t *Table) GetRemovals() Removals {
	removals := Removals{
		PurgedUntil: parseUnixMillis(t.Property(purgedUntilProperty)),
		ErasedAt:    parseUnixMillis(t.Property(erasedAtProperty)),
	}
	if t.hasUndatedPurge() {
		removals.PurgedUntil = t.GetUpdateTime()
	}
	return removals
}

// hasUndatedPurge reports whether the table was purged in format 1, and has had no fence or removal since.
func (t *Table) hasUndatedPurge() bool {
	return t.Property(PurgeStateProperty) != "" && t.Property(purgedUntilProperty) == ""
}

// RecordRemovals makes the commit advance the table's Removals to those of removals.
func (c *Commit) RecordRemovals(removals Removals) {
	stored := c.baseTable.GetRemovals()
	c.Properties[purgedUntilProperty] = formatLaterTime(stored.PurgedUntil, removals.PurgedUntil)
	c.Properties[erasedAtProperty] = formatLaterTime(stored.ErasedAt, removals.ErasedAt)
}

func formatLaterTime(a, b time.Time) string {
	return strconv.FormatInt(max(a.UnixMilli(), b.UnixMilli(), 0), 10)
}

func parseUnixMillis(value string) time.Time {
	if unixMillis, _ := strconv.ParseInt(value, 10, 64); unixMillis > 0 {
		return time.UnixMilli(unixMillis).UTC()
	}
	return time.Time{}
}
