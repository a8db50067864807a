package extent

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// An encoded row is the row-oriented form in which rows are sorted. It is a sequence of cells, and omits the null
// columns. The MemberIndex of a top-level cell is the index of its column, counting the system columns.

func appendEncodedCell(row []byte, cell *Cell) []byte {
	row = binary.AppendUvarint(append(row, byte(cell.Kind)), uint64(cell.MemberIndex))
	switch cell.Kind {
	case flatten.List, flatten.Struct:
		return binary.AppendUvarint(row, uint64(cell.DescendantCount))
	case flatten.String, flatten.Dynamic, flatten.Decimal:
		return append(binary.AppendUvarint(row, uint64(len(cell.Bytes))), cell.Bytes...)
	default:
		return binary.AppendUvarint(row, uint64(cell.Number))
	}
}

// decodeCell sets cell to the first cell of row, and returns the remainder. cell.Bytes is a part of row.
func decodeCell(row []byte, cell *Cell) (remainder []byte) {
	memberIndex, indexLength := binary.Uvarint(row[1:])
	number, numberLength := binary.Uvarint(row[1+indexLength:])
	remainder = row[1+indexLength+numberLength:]
	*cell = Cell{Kind: flatten.Kind(row[0]), MemberIndex: int32(memberIndex)}
	switch cell.Kind {
	case flatten.List, flatten.Struct:
		cell.DescendantCount = int32(number)
	case flatten.String, flatten.Dynamic, flatten.Decimal:
		cell.Bytes = remainder[:number:number]
		return remainder[number:]
	default:
		cell.Number = int64(number)
	}
	return remainder
}

// RowCodec converts rows to their encoded form. It is not safe for concurrent use.
type RowCodec struct {
	// columns starts with SystemColumns. keyIndexes has the index in it of each key column.
	columns    []Column
	keyIndexes []int32
	keyCells   []Cell
	row        []byte
}

// NewRowCodec returns the codec for the rows of a Writer that has columns. keyFieldIDs identify scalar columns.
func NewRowCodec(columns []Column, keyFieldIDs []int) *RowCodec {
	codec := &RowCodec{columns: slices.Concat(SystemColumns[:], columns), keyCells: make([]Cell, len(keyFieldIDs))}
	for _, fieldID := range keyFieldIDs {
		index := slices.IndexFunc(codec.columns, func(column Column) bool { return column.ID == fieldID })
		codec.keyIndexes = append(codec.keyIndexes, int32(index))
	}
	return codec
}

// ForEachRow calls visit with the encoded form of each row of rowGroup. That slice is valid only during the call.
func (c *RowCodec) ForEachRow(rowGroup *RowGroup, visit func(row []byte) error) (err error) {
	cursors := make([]*Cursor, len(c.columns))
	nextRowIndexes := make([]int64, len(c.columns))
	for i := range c.columns {
		cursors[i] = rowGroup.NewCursor(&c.columns[i])
		nextRowIndexes[i] = cursors[i].SeekValue()
	}
	for rowIndex := int64(0); rowIndex < rowGroup.selection.selectedCount && err == nil; rowIndex++ {
		c.row = c.row[:0]
		for i, cursor := range cursors {
			if nextRowIndexes[i] != rowIndex {
				continue
			}
			cells := cursor.ReadValue()
			if len(cells) == 0 { // Close returns the error.
				continue
			}
			cells[0].MemberIndex = int32(i)
			for j := range cells {
				c.row = appendEncodedCell(c.row, &cells[j])
			}
			nextRowIndexes[i] = cursor.SeekValue()
		}
		err = visit(c.row)
	}
	for _, cursor := range cursors {
		err = cmp.Or(cursor.Close(), err)
	}
	return err
}

// DecodeKeyCells returns the cell of each key column of an encoded row. The result is valid until the next call.
func (c *RowCodec) DecodeKeyCells(row []byte) []Cell {
	clear(c.keyCells)
	lastIndex := slices.Max(c.keyIndexes)
	var cell Cell
	for len(row) > 0 && cell.MemberIndex <= lastIndex {
		row = decodeCell(row, &cell)
		for i, keyIndex := range c.keyIndexes {
			if keyIndex == cell.MemberIndex {
				c.keyCells[i] = cell
			}
		}
		var descendant Cell
		for range cell.DescendantCount {
			row = decodeCell(row, &descendant)
		}
	}
	return c.keyCells
}

// WriteEncodedRow appends a row from a RowCodec that has the columns of w.
func (w *Writer) WriteEncodedRow(row []byte) error {
	var cell Cell
	for len(row) > 0 {
		row = decodeCell(row, &cell)
		if cell.Kind == flatten.List {
			row = w.writeEncodedValue(w.BeginList(int(cell.MemberIndex)-systemColumnCount), 0, &cell, row)
			continue
		}
		w.beginValue(w.nodes[cell.MemberIndex].firstLeaf).appendCell(0, &cell)
	}
	return w.finishRows(1)
}

// writeEncodedValue writes cell as the value of node. row starts with its descendants, and the result follows them.
func (w *Writer) writeEncodedValue(node *Node, repetitionLevel int16, cell *Cell, row []byte) (remainder []byte) {
	switch {
	case cell.Kind == flatten.Null:
		w.WriteNull(node, repetitionLevel)
	case cell.Kind == flatten.List && cell.DescendantCount == 0:
		w.WriteEmptyList(node, repetitionLevel)
	case cell.Kind == flatten.List:
		var element Cell
		for count := cell.DescendantCount; count > 0; count -= 1 + element.DescendantCount {
			row = decodeCell(row, &element)
			row = w.writeEncodedValue(node.Element, repetitionLevel, &element, row)
			repetitionLevel = node.ElementRepetitionLevel
		}
	case cell.Kind == flatten.Struct:
		return w.writeEncodedStruct(node, repetitionLevel, cell.DescendantCount, row)
	default:
		w.WriteCell(node, repetitionLevel, cell)
	}
	return row
}

func (w *Writer) writeEncodedStruct(node *Node, repetitionLevel int16, cellCount int32, row []byte) (remainder []byte) {
	var member Cell
	for i, memberNode := range node.Members {
		if cellCount > 0 {
			remainder = decodeCell(row, &member)
		}
		if cellCount == 0 || int(member.MemberIndex) != i {
			w.WriteNull(memberNode, repetitionLevel)
			continue
		}
		row = w.writeEncodedValue(memberNode, repetitionLevel, &member, remainder)
		cellCount -= 1 + member.DescendantCount
	}
	return row
}
