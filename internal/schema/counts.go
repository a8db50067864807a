package schema

import (
	"encoding/json"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// ClassCounts is the number of a field's values of each class.
type ClassCounts map[flatten.Class]int64

// Counts holds the ClassCounts of each field, by Field.Path. They cover every row that was written to the history,
// including superseded rows. They change with each commit, so they are stored apart from the Schema.
type Counts map[string]ClassCounts

// ParseCounts is the inverse of Counts.String. Counts that are missing or invalid are empty: no stored value depends
// on them.
func ParseCounts(countsJSON string) Counts {
	var counts Counts
	if err := json.Unmarshal([]byte(countsJSON), &counts); err != nil || counts == nil {
		return Counts{}
	}
	return counts
}

func (c Counts) String() string {
	countsJSON, _ := json.Marshal(c) // Every key and value is serializable.
	return string(countsJSON)
}

// Add adds count values of class to the field at path.
func (c Counts) Add(path string, class flatten.Class, count int64) {
	if c[path] == nil {
		c[path] = ClassCounts{}
	}
	c[path][class] += count
}

// Merge adds all counts of other.
func (c Counts) Merge(other Counts) {
	for path, classCounts := range other {
		for class, count := range classCounts {
			c.Add(path, class, count)
		}
	}
}
