package schema

import (
	"slices"
	"time"
)

// NewAfterReset returns the schema of a history that replaces one with rows of namespaces.
func NewAfterReset(namespaces []string) *Schema {
	newSchema, _ := Parse("")
	newSchema.AwaitedSnapshots = slices.Clone(namespaces)
	newSchema.FirstSnapshots = slices.Clone(namespaces)
	return newSchema
}

// ListSourceNamespaces returns the sorted namespaces that have had a row in the table, or whose snapshot it awaits.
func (s *Schema) ListSourceNamespaces() []string {
	namespaces := slices.Concat(s.Namespaces, s.AwaitedSnapshots)
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// FinishReset accepts the rows that the table has at finishedAt in place of the snapshots that it awaits. It reports
// whether there were any.
func (s *Schema) FinishReset(finishedAt time.Time) (hasChanged bool) {
	if len(s.AwaitedSnapshots) == 0 {
		return false
	}
	for _, namespace := range slices.Clone(s.AwaitedSnapshots) {
		s.EndFirstSnapshot(namespace)
	}
	s.ResetFinishedMillis = finishedAt.UnixMilli()
	return true
}
