package extent

import (
	"bytes"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

// systemRun is a sequence of rows that differ in no system column except the key and _kyma_dynamic, such as a batch of
// a snapshot. Their other system columns are encoded once.
type systemRun struct {
	rowCount                            int
	namespace, keyType                  string
	op                                  change.Op
	lsn                                 []byte
	eventTimeMillis, observedTimeMillis int64
}

func (r *systemRun) matchesRow(namespace string, row *change.Change) bool {
	return row.EventTimeMillis == r.eventTimeMillis && row.ObservedTimeMillis == r.observedTimeMillis &&
		row.Op == r.op && row.Key.Type == r.keyType && namespace == r.namespace && bytes.Equal(row.LSN, r.lsn)
}

// addToRun adds the current row to the run, which it first ends if the row differs.
func (w *Writer) addToRun(namespace string, row *change.Change) {
	if !w.run.matchesRow(namespace, row) {
		w.flushRun()
		w.run = systemRun{
			namespace: namespace, keyType: row.Key.Type, op: row.Op, lsn: append(w.run.lsn[:0], row.LSN...),
			eventTimeMillis: row.EventTimeMillis, observedTimeMillis: row.ObservedTimeMillis,
		}
	}
	w.run.rowCount++
}

// flushRun encodes the run, whose last row is the last complete row.
func (w *Writer) flushRun() {
	run := &w.run
	if run.rowCount == 0 {
		return
	}
	appendRun := func(encoder *leafEncoder, cell Cell) {
		encoder.padRows(w.rowCount - int64(run.rowCount))
		encoder.appendRun(&cell, run.rowCount)
	}
	appendStringRun := func(columnIndex int, value string) {
		w.scratch = append(w.scratch[:0], value...)
		appendRun(&w.encoders[columnIndex], Cell{Bytes: w.scratch})
	}
	if run.op != change.Truncate {
		appendStringRun(keyTypeColumn, run.keyType)
	}
	appendStringRun(namespaceColumn, run.namespace)
	appendStringRun(opColumn, run.op.String())
	appendRun(&w.encoders[lsnColumn], Cell{Bytes: run.lsn})
	appendRun(&w.encoders[eventTimeColumn], Cell{Number: run.eventTimeMillis * 1000})
	if w.observedAtEncoder != nil && run.observedTimeMillis != 0 {
		appendRun(w.observedAtEncoder, Cell{Number: run.observedTimeMillis * 1000})
	}
	run.rowCount = 0
}

// appendRun appends rowCount rows that have the value of cell, to a leaf that is not nested.
func (e *leafEncoder) appendRun(cell *Cell, rowCount int) {
	// The first values are appended individually, so that indexValues sees that a dictionary shrinks them.
	const sampleCount = 32
	for rowCount > 0 {
		for range min(rowCount, sampleCount) {
			e.appendCell(0, cell)
		}
		if rowCount -= sampleCount; rowCount > 0 {
			rowCount -= e.repeatLastIndex(rowCount)
		}
	}
}

// repeatLastIndex appends up to maxRowCount rows that repeat the last value, if that value is in the dictionary. It
// returns their number.
func (e *leafEncoder) repeatLastIndex(maxRowCount int) int {
	if e.isPlain {
		return 0
	}
	e.handleFullPage(true)
	if e.isPlain || len(e.indexes) == 0 {
		return 0
	}
	rowCount := min(maxRowCount, maxPageEntries-e.entryCount, e.getMaxPageIndexes()-len(e.indexes))
	lastIndex := e.indexes[len(e.indexes)-1]
	for range rowCount {
		e.indexes = append(e.indexes, lastIndex)
	}
	e.definitionLevels.setLevels(e.entryCount, rowCount, e.valueLevel)
	e.entryCount += rowCount
	e.rowCount += int64(rowCount)
	e.valueCount += int64(rowCount)
	return rowCount
}
