package flatten

// Budget allocates a table's max_columns among its fields.
//
// Allocation in order of arrival would let one map that is keyed by ids use every column. The last tenth of the columns
// is therefore denied to any object that already has more than a sixteenth of them.
type Budget struct {
	names []string
	// childCounts maps each object's name prefix to its number of keys, for the first indexedCount names.
	childCounts  map[string]int
	indexedCount int
}

// Add counts a field.
func (b *Budget) Add(name string) { b.names = append(b.names, name) }

// CanAdd reports whether the budget allows a new field. If not, all new names that start with rejectedPrefix are
// rejected too.
func (b *Budget) CanAdd(name, separator string, maxColumns int) (rejectedPrefix string, ok bool) {
	if len(b.names) >= maxColumns || len(b.names) < maxColumns-maxColumns/10 {
		return "", len(b.names) < maxColumns
	}
	b.indexNames(separator)
	for parent := range iterateParentPrefixes(name, separator) {
		if b.childCounts[parent] > maxColumns/16 {
			return parent, false
		}
	}
	return "", true
}

func (b *Budget) indexNames(separator string) {
	if b.childCounts == nil {
		b.childCounts = map[string]int{}
	}
	for _, name := range b.names[b.indexedCount:] {
		grandparent := ""
		for parent := range iterateParentPrefixes(name, separator) {
			if b.childCounts[parent] == 0 {
				b.childCounts[grandparent]++
			}
			grandparent = parent
		}
		b.childCounts[grandparent]++
	}
	b.indexedCount = len(b.names)
}
