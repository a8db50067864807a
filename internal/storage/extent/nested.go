package extent

import (
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// Node is a list, a struct or a leaf of a nested column. Writing a value appends Parquet's repetition and definition
// levels to the leaves.
//
// The caller passes the repetition level of each value. It is that of the enclosing value for a struct's members and
// for a list's first element, and ElementRepetitionLevel for the other elements.
type Node struct {
	// Element is set for a list. Members is set for a struct, in the order of Column.Members.
	Element *Node
	Members []*Node
	// ElementRepetitionLevel is the number of lists among the node and its ancestors.
	ElementRepetitionLevel int16
	// MemberIndex is the index of a struct's member in Members.
	MemberIndex int

	parent *Node
	// definitionLevel is the level at which the node is not null.
	definitionLevel int16
	// firstLeaf and endLeaf are the range of the node's leaves in fileEncoder.encoders.
	firstLeaf, endLeaf int
	// encoder is set for a leaf.
	encoder *leafEncoder
}

// leafColumn is a column of the Parquet file.
type leafColumn struct {
	id   int
	path string
	kind flatten.Kind
	node *Node
}

// addNode appends the leaves of column to e.leaves. listIndex is the number of the column's lists that enclose the
// node, and id and path identify it.
func (e *fileEncoder) addNode(parent *Node, column *Column, listIndex, id int, path string) *Node {
	node := &Node{parent: parent, definitionLevel: 1, firstLeaf: len(e.leaves)}
	if parent != nil {
		node.ElementRepetitionLevel = parent.ElementRepetitionLevel
		node.definitionLevel = parent.definitionLevel + 1
	}
	if listIndex > 0 { // The repeated group between a list and its element has a level too.
		node.definitionLevel++
	}
	switch {
	case listIndex < len(column.ElementIDs):
		node.ElementRepetitionLevel++
		node.Element = e.addNode(node, column, listIndex+1, column.ElementIDs[listIndex], path+".list.element")
	case column.Kind == flatten.Struct:
		for i := range column.Members {
			member := &column.Members[i]
			node.Members = append(node.Members, e.addNode(node, member, 0, member.ID, path+"."+member.Name))
			node.Members[i].MemberIndex = i
		}
	default:
		e.leaves = append(e.leaves, leafColumn{id: id, path: path, kind: column.Kind, node: node})
	}
	node.endLeaf = len(e.leaves)
	return node
}

// padRows writes nulls to a top-level column until it has rowCount rows.
func (e *fileEncoder) padRows(node *Node, rowCount int64) {
	for i := node.firstLeaf; i < node.endLeaf; i++ {
		e.encoders[i].padRows(rowCount)
	}
}

// WriteCell writes cell, which must have the leaf's kind, as the value of node. It does not retain cell.Bytes.
func (e *fileEncoder) WriteCell(node *Node, repetitionLevel int16, cell *Cell) {
	node.encoder.appendCell(repetitionLevel, cell)
}

// WriteNull writes a null as the value of node.
func (e *fileEncoder) WriteNull(node *Node, repetitionLevel int16) {
	e.appendLevels(node, node.definitionLevel-1, repetitionLevel)
}

// WriteEmptyList writes a list without elements as the value of node.
func (e *fileEncoder) WriteEmptyList(node *Node, repetitionLevel int16) {
	e.appendLevels(node, node.definitionLevel, repetitionLevel)
}

func (e *fileEncoder) appendLevels(node *Node, definitionLevel, repetitionLevel int16) {
	for i := node.firstLeaf; i < node.endLeaf; i++ {
		e.encoders[i].appendLevels(definitionLevel, repetitionLevel)
	}
}

// BeginList returns the node of a list column, to which the caller must write one value with repetition level 0.
// columnIndex refers to the columns given to NewWriter.
func (w *Writer) BeginList(columnIndex int) *Node {
	node := w.GetNode(columnIndex)
	w.padRows(node, w.rowCount)
	return node
}

// WriteNumbers writes one or more elements of the list node. repetitionLevel is that of the first. Each number has the
// kind of the elements, in the form of flatten.Value.Number.
func (w *Writer) WriteNumbers(node *Node, repetitionLevel int16, numbers []int64) {
	encoder := &w.encoders[node.firstLeaf]
	encoder.appendNumber(repetitionLevel, numbers[0])
	encoder.appendElements(node.ElementRepetitionLevel, numbers[1:])
}

// WriteTextLeaf writes text, which is a string or JSON, as the value of a nested node.
func (w *Writer) WriteTextLeaf(node *Node, repetitionLevel int16, text []byte) {
	node.encoder.appendBytes(repetitionLevel, text)
}
