package fieldmask

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// outputBufferBytes merges the writes of page headers and of small chunks.
const outputBufferBytes = 64 << 10

// cellEditor applies rules to the values of a column.
type cellEditor struct {
	jsonEditor
	cells []extent.Cell
}

// editColumn calls visit on each value of the column at columnIndex, after removing what its rule selects. cells is
// empty if nothing remains.
func (m *Mask) editColumn(
	rowGroup *extent.RowGroup, columnIndex int, visit func(rowIndex int64, cells []extent.Cell, isChanged bool),
) error {
	editor := &cellEditor{jsonEditor: jsonEditor{hasEscapedMembers: m.isCurrentState}}
	cursor := rowGroup.NewCursor(&m.columns[columnIndex])
	for rowIndex := cursor.SeekValue(); rowIndex != extent.EndOfRows; rowIndex = cursor.SeekValue() {
		editor.cells = editor.cells[:0]
		editor.output = editor.output[:0]
		editor.isChanged = false
		if cells := cursor.ReadValue(); len(cells) > 0 {
			editor.appendValue(cells, m.rules[columnIndex])
		}
		if editor.err != nil {
			break
		}
		visit(rowIndex, editor.cells, editor.isChanged)
	}
	return cmp.Or(cursor.Close(), editor.err)
}

// appendValue appends the cells that remain of a value.
func (e *cellEditor) appendValue(cells []extent.Cell, valueRule *rule) {
	cell := cells[0]
	switch {
	case valueRule == nil || cell.Kind == flatten.Null:
		e.cells = append(e.cells, cells...)
	case valueRule.isRemoved:
		e.isChanged = true
	case cell.Kind == flatten.Dynamic:
		if cell.Bytes = e.editJSON(cell.Bytes, valueRule); cell.Bytes != nil {
			e.cells = append(e.cells, cell)
		}
	default:
		cellIndex := len(e.cells)
		e.cells = append(e.cells, cell)
		for child := range extent.IterateChildren(cells) {
			if cell.Kind == flatten.Struct {
				e.appendValue(child, valueRule.members[child[0].MemberIndex])
			} else {
				e.appendValue(child, valueRule)
			}
		}
		e.cells[cellIndex].DescendantCount = int32(len(e.cells) - cellIndex - 1)
	}
}

// FindRows returns the rows of a file that have a value to remove.
func (m *Mask) FindRows(ctx context.Context, reader *extent.Reader) (rows extent.RowSet, _ error) {
	isEmpty := func(info extent.RowGroupInfo) bool { return info.RowCount == 0 }
	remainingGroups := slices.DeleteFunc(reader.ListRowGroups(), isEmpty)
	var firstRowIndex int64
	addRow := func(rowIndex int64, _ []extent.Cell, isChanged bool) {
		if isChanged {
			rows.Add(firstRowIndex + rowIndex)
		}
	}
	err := reader.ForEachRowGroup(nil, func(rowGroup *extent.RowGroup) error {
		for i, columnRule := range m.rules {
			if columnRule == nil {
				continue
			}
			if err := cmp.Or(ctx.Err(), m.editColumn(rowGroup, i, addRow)); err != nil {
				return err
			}
		}
		firstRowIndex += remainingGroups[0].RowCount
		remainingGroups = remainingGroups[1:]
		return nil
	})
	return rows, err
}

// WriteFile writes the rows of reader, except omittedRows, without the values of the mask. It does not decode the
// other columns of a row group that has no omitted row.
func (m *Mask) WriteFile(
	ctx context.Context, output io.Writer, reader *extent.Reader, omittedRows extent.RowSet,
) (footer *metadata.FileMetaData, size int64, err error) {
	bufferedOutput := bufio.NewWriterSize(output, outputBufferBytes)
	splicer, err := extent.NewSplicer(bufferedOutput, m.columns[len(extent.SystemColumns):])
	if err != nil {
		return nil, 0, err
	}
	err = reader.ForEachRowGroup(omittedRows, func(rowGroup *extent.RowGroup) error {
		for i := range m.columns {
			if err := m.writeColumn(splicer, rowGroup, i); err != nil {
				return err
			}
		}
		return splicer.WriteRowGroup(ctx, rowGroup)
	})
	if err != nil {
		return nil, 0, err
	}
	if footer, size, err = splicer.Close(); err != nil {
		return nil, 0, err
	}
	return footer, size, bufferedOutput.Flush()
}

func (m *Mask) writeColumn(splicer *extent.Splicer, rowGroup *extent.RowGroup, columnIndex int) error {
	switch columnRule := m.rules[columnIndex]; {
	case columnRule == nil:
		copyLeaves(splicer, &m.columns[columnIndex])
		return nil
	case columnRule.isRemoved:
		return nil
	}
	return m.editColumn(rowGroup, columnIndex, func(rowIndex int64, cells []extent.Cell, _ bool) {
		if len(cells) > 0 {
			writeValue(splicer, splicer.BeginValue(columnIndex, rowIndex), 0, cells)
		}
	})
}

func copyLeaves(splicer *extent.Splicer, column *extent.Column) {
	if column.Kind != flatten.Struct {
		splicer.CopyLeaf(column.GetLeafID(), column.GetLeafID())
	}
	for i := range column.Members {
		copyLeaves(splicer, &column.Members[i])
	}
}

// writeValue writes cells as the value of node.
func writeValue(splicer *extent.Splicer, node *extent.Node, repetitionLevel int16, cells []extent.Cell) {
	switch cells[0].Kind {
	case flatten.Null:
		splicer.WriteNull(node, repetitionLevel)
	case flatten.List:
		if len(cells) == 1 {
			splicer.WriteEmptyList(node, repetitionLevel)
		}
		for element := range extent.IterateChildren(cells) {
			writeValue(splicer, node.Element, repetitionLevel, element)
			repetitionLevel = node.ElementRepetitionLevel
		}
	case flatten.Struct:
		members := cells[1:]
		for i, memberNode := range node.Members {
			if len(members) == 0 || int(members[0].MemberIndex) != i {
				splicer.WriteNull(memberNode, repetitionLevel)
				continue
			}
			cellCount := 1 + members[0].DescendantCount
			writeValue(splicer, memberNode, repetitionLevel, members[:cellCount])
			members = members[cellCount:]
		}
	default:
		splicer.WriteCell(node, repetitionLevel, &cells[0])
	}
}
