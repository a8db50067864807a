package extent

import "iter"

// IterateChildren yields the cells of each element of a list, or of each member of a struct.
func IterateChildren(cells []Cell) iter.Seq[[]Cell] {
	return func(yield func([]Cell) bool) {
		for remaining := cells[1:]; len(remaining) > 0; {
			cellCount := 1 + remaining[0].DescendantCount
			if !yield(remaining[:cellCount]) {
				return
			}
			remaining = remaining[cellCount:]
		}
	}
}
