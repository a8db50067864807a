package flatten

import "github.com/kyma-connect/kyma-connect/internal/change"

// These names are exported for the tests, which are in an external package because the oracle imports this one.
const (
	MaxCachedFields   = maxCachedFields
	MapFieldThreshold = mapFieldThreshold
)

var SetAmount, SetAnyDecimal = (*Value).setAmount, (*Value).setAnyDecimal

// CountCachedChildren returns the number of cached children of a top-level key.
func (f *Flattener[T]) CountCachedChildren(key string) int { return len(f.root.children[key].children) }

// FlattenToCells returns the cells of a change that has only one batch of them.
func (f *Flattener[T]) FlattenToCells(shape Shape, event *change.Change) (cells []Cell[T], err error) {
	err = f.Flatten(shape, event, func(batch []Cell[T]) error {
		if cells != nil {
			panic("the change has several batches of cells")
		}
		cells = batch
		return nil
	})
	return cells, err
}

// FlattenUncached is Flatten without the field cache. prefixBudget applies to a document that is not flat.
func (f *Flattener[T]) FlattenUncached(shape Shape, doc []byte, prefixBudget int, visit func([]Cell[T]) error) error {
	f.shape = shape
	if shape.Flat {
		return f.walkUncached(doc, visit)
	}
	walk := uncachedWalk[T]{f, prefixBudget}
	if err := walk.visitObject(doc, "", 0, nil, visit); err != nil {
		return err
	}
	return visit(f.cells)
}
