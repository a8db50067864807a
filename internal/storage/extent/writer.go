package extent

import (
	"io"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// minSplicedRows is the number of rows from which a truncate record starts a new row group. A Splicer omits that
// record, and can reuse the pages of a row group only if it omits none of its rows.
const minSplicedRows = 200

// Writer writes one extent, either row by row or by copying other extents. It retains no argument.
type Writer struct {
	// IgnoresUnknownColumns makes CopyRows drop the columns of a source that the Writer lacks, instead of failing.
	IgnoresUnknownColumns bool

	fileEncoder
	// rowCount is the number of complete rows in the current row group.
	rowCount int64
	// scratch holds the encoding of one value.
	scratch []byte
	// dynamicJSON is the current row's _kyma_dynamic, without its closing brace.
	dynamicJSON []byte
	// observedAtEncoder is nil if the extent has no ObservedAtColumn.
	observedAtEncoder *leafEncoder
	run               systemRun
}

// NewWriter starts an extent that has the system columns followed by columns.
func NewWriter(output io.Writer, columns []Column) *Writer {
	w := &Writer{}
	w.openExtent(output, columns)
	for i, leaf := range w.leaves {
		if leaf.path == ObservedAtColumn.Name {
			w.observedAtEncoder = &w.encoders[i]
		}
	}
	return w
}

// beginValue returns the encoder of a leaf that is not nested, after the nulls of the rows in which it had no value.
func (w *Writer) beginValue(leafIndex int) *leafEncoder {
	encoder := &w.encoders[leafIndex]
	encoder.padRows(w.rowCount)
	return encoder
}

// SetValue stores value in the current row. columnIndex refers to the columns given to NewWriter, and value must have
// that column's kind.
func (w *Writer) SetValue(columnIndex int, value *flatten.Value) error {
	return w.WriteLeaf(w.GetNode(columnIndex), 0, value)
}

// GetNode returns the node of a column. columnIndex refers to the columns given to NewWriter.
func (w *Writer) GetNode(columnIndex int) *Node { return w.nodes[systemColumnCount+columnIndex] }

// WriteLeaf writes value, which must have the leaf's kind, as the value of node.
func (w *Writer) WriteLeaf(node *Node, repetitionLevel int16, value *flatten.Value) (err error) {
	encoder := node.encoder
	if node.parent == nil {
		encoder.padRows(w.rowCount)
	}
	switch value.Kind {
	case flatten.Bool, flatten.Int, flatten.Date, flatten.Long, flatten.Timestamp, flatten.Real:
		encoder.appendNumber(repetitionLevel, value.Number)
		return nil
	case flatten.Decimal:
		w.scratch = value.AppendUnscaled(w.scratch[:0])
	case flatten.String:
		if value.Raw.Type == rawbson.String {
			encoder.appendBytes(repetitionLevel, value.Raw.Text())
			return nil
		}
		w.scratch = value.AppendText(w.scratch[:0])
	default:
		w.scratch, err = value.AppendJSON(w.scratch[:0])
	}
	encoder.appendBytes(repetitionLevel, w.scratch)
	return err
}

// AddDynamicValue stores value in the current row's _kyma_dynamic. jsonKey ends with a colon.
func (w *Writer) AddDynamicValue(jsonKey []byte, value *flatten.Value) (err error) {
	separator := byte(',')
	if len(w.dynamicJSON) == 0 {
		separator = '{'
	}
	w.dynamicJSON, err = value.AppendJSON(append(append(w.dynamicJSON, separator), jsonKey...))
	return err
}

// AddDynamicGroups moves the content of groups to the current row's _kyma_dynamic.
func (w *Writer) AddDynamicGroups(groups *flatten.GroupWriter) {
	if groups.IsEmpty() {
		return
	}
	if len(w.dynamicJSON) == 0 {
		w.dynamicJSON = append(w.dynamicJSON, '{')
	}
	w.dynamicJSON = groups.Flush(w.dynamicJSON)
}

// EndRow completes the current row with the system columns of row.
func (w *Writer) EndRow(namespace string, row *change.Change) error {
	if row.Op == change.Truncate && w.rowCount >= minSplicedRows {
		if err := w.endRowGroup(); err != nil {
			return err
		}
	}
	if row.Op != change.Truncate {
		w.beginValue(keyColumn).appendBytes(0, row.Key.Text)
	}
	w.addToRun(namespace, row)
	if len(w.dynamicJSON) > 0 {
		w.dynamicJSON = append(w.dynamicJSON, '}')
		w.beginValue(dynamicColumn).appendBytes(0, w.dynamicJSON)
		w.dynamicJSON = w.dynamicJSON[:0]
	}
	return w.finishRows(1)
}

// finishRows records that rowCount rows are complete, and writes the row group if it is full.
func (w *Writer) finishRows(rowCount int64) error {
	w.rowCount += rowCount
	if w.rowCount < maxRowGroupRows && w.compressor.bufferedBytes < maxRowGroupBytes {
		return nil
	}
	return w.endRowGroup()
}

func (w *Writer) endRowGroup() error {
	w.flushRun()
	rowCount := w.rowCount
	w.rowCount = 0
	if rowCount == 0 {
		return nil
	}
	return w.flushRowGroup(rowCount)
}

// Close finishes the extent, and returns its footer and size.
func (w *Writer) Close() (*metadata.FileMetaData, int64, error) {
	if err := w.endRowGroup(); err != nil {
		return nil, 0, err
	}
	return w.closeFile()
}
