package query

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
)

// rowEncoder encodes rows in a Format.
type rowEncoder interface {
	appendRow(dst []byte, cells []cell) []byte
	appendFooter(dst []byte) []byte
}

// jsonEncoder encodes each row as a JSON object. It stores the prefix of each column: a separator and the object key.
type jsonEncoder [][]byte

func newJSONEncoder(columns []column) (encoder jsonEncoder) {
	separator := byte('{')
	for _, resultColumn := range columns {
		encoder = append(encoder, append(extjson.AppendString([]byte{separator}, []byte(resultColumn.name)), ':'))
		separator = ','
	}
	return encoder
}

func (e jsonEncoder) appendRow(dst []byte, cells []cell) []byte {
	for i, value := range cells {
		dst = append(dst, e[i]...)
		switch {
		case value.isNull:
			dst = append(dst, "null"...)
		case value.isJSONString:
			dst = extjson.AppendString(dst, value.text)
		default:
			dst = append(dst, value.text...)
		}
	}
	return append(dst, '}', '\n')
}

func (jsonEncoder) appendFooter(dst []byte) []byte { return dst }

// csvEncoder encodes NULL as an empty field and the empty string as "", a distinction that encoding/csv cannot make.
type csvEncoder struct {
	// isEscaped is true for each column whose values must stay text in a spreadsheet.
	isEscaped []bool
}

func newCSVEncoder(columns []column, isRaw bool) csvEncoder {
	isEscaped := make([]bool, len(columns))
	for i, resultColumn := range columns {
		// A JSON value starts with a formula character only if it is a negative number.
		isEscaped[i] = !isRaw && (resultColumn.class == classText || resultColumn.class == classTimestamp)
	}
	return csvEncoder{isEscaped}
}

func appendCSVHeader(dst []byte, columns []column, isRaw bool) []byte {
	names := make([]cell, len(columns))
	for i, resultColumn := range columns {
		names[i].text = []byte(resultColumn.name)
	}
	return csvEncoder{slices.Repeat([]bool{!isRaw}, len(columns))}.appendRow(dst, names)
}

func (e csvEncoder) appendRow(dst []byte, cells []cell) []byte {
	for i, value := range cells {
		if i > 0 {
			dst = append(dst, ',')
		}
		if !value.isNull {
			dst = appendCSVField(dst, value.text, e.isEscaped[i])
		}
	}
	return append(dst, '\n')
}

func appendCSVField(dst, value []byte, isEscaped bool) []byte {
	quotedCharacters := ",\"\r\n"
	if isEscaped {
		quotedCharacters = ",\"\r\n;\t" // A spreadsheet may also split fields at a semicolon or a tab.
	}
	isQuoted := len(value) == 0 || bytes.ContainsAny(value, quotedCharacters)
	if isQuoted {
		dst = append(dst, '"')
	}
	if isEscaped && isFormulaPrefixed(value) {
		dst = append(dst, '\'')
	}
	if !isQuoted {
		return append(dst, value...)
	}
	for _, character := range value {
		dst = append(dst, character)
		if character == '"' {
			dst = append(dst, character)
		}
	}
	return append(dst, '"')
}

// isFormulaPrefixed reports whether a spreadsheet may evaluate value as a formula. Some spreadsheets trim leading
// spaces on import, and some accept the full-width operators.
func isFormulaPrefixed(value []byte) bool {
	firstRune, _ := utf8.DecodeRune(bytes.TrimLeft(value, " "))
	return strings.ContainsRune("=+-@\t\r\n＝＋－＠", firstRune)
}

func (csvEncoder) appendFooter(dst []byte) []byte { return dst }

// tableEncoder computes the column widths from the first sizingRowCount rows, and streams the remaining rows.
type tableEncoder struct {
	columns      []column
	isRaw        bool
	bufferedRows [][]string
	columnWidths []int
	rowCount     int
}

const (
	sizingRowCount = 1000
	// maxSizingCellCount reduces sizingRowCount for a result that has over 100 columns.
	maxSizingCellCount = 100_000
	// A value wider than maxColumnWidth is not truncated, so the cells after it are misaligned.
	maxColumnWidth = 80
)

func (e *tableEncoder) appendRow(dst []byte, values []cell) []byte {
	cells := make([]string, len(values))
	for i, resultColumn := range e.columns {
		cells[i] = "NULL"
		if !values[i].isNull {
			cells[i] = e.quoteControlCharacters(string(values[i].text), resultColumn.isPlan)
		}
	}
	e.rowCount++
	if e.columnWidths != nil {
		return e.appendLine(dst, cells)
	}
	e.bufferedRows = append(e.bufferedRows, cells)
	if len(e.bufferedRows) == sizingRowCount || len(e.bufferedRows)*len(cells) >= maxSizingCellCount {
		return e.appendBufferedRows(dst)
	}
	return dst
}

// quoteControlCharacters quotes a value that would move the terminal's cursor or reorder the text of its line.
func (e *tableEncoder) quoteControlCharacters(value string, allowsNewlines bool) string {
	isControl := func(character rune) bool {
		if character < utf8.RuneSelf {
			return unicode.IsControl(character) && (character != '\n' || !allowsNewlines)
		}
		return unicode.In(character, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	if e.isRaw || !strings.ContainsFunc(value, isControl) {
		return value
	}
	return strconv.Quote(value)
}

// appendBufferedRows computes e.columnWidths, and appends the header and e.bufferedRows.
func (e *tableEncoder) appendBufferedRows(dst []byte) []byte {
	header := make([]string, len(e.columns))
	underline := make([]string, len(e.columns))
	e.columnWidths = make([]int, len(e.columns))
	for i, resultColumn := range e.columns {
		header[i] = e.quoteControlCharacters(resultColumn.name, false)
		e.columnWidths[i] = uniseg.StringWidth(header[i])
		for _, cells := range e.bufferedRows {
			e.columnWidths[i] = max(e.columnWidths[i], min(uniseg.StringWidth(cells[i]), maxColumnWidth))
		}
		underline[i] = strings.Repeat("-", e.columnWidths[i])
	}
	for _, cells := range append([][]string{header, underline}, e.bufferedRows...) {
		dst = e.appendLine(dst, cells)
	}
	e.bufferedRows = nil
	return dst
}

func (e *tableEncoder) appendLine(dst []byte, cells []string) []byte {
	for i, value := range cells {
		padding := strings.Repeat(" ", max(0, e.columnWidths[i]-uniseg.StringWidth(value)))
		if class := e.columns[i].class; class == classNumber || class == classDouble {
			value = padding + value
		} else if i < len(cells)-1 {
			value += padding
		}
		cells[i] = value
	}
	return append(append(dst, strings.Join(cells, "  ")...), '\n')
}

func (e *tableEncoder) appendFooter(dst []byte) []byte {
	if e.columnWidths == nil {
		dst = e.appendBufferedRows(dst)
	}
	noun := "rows"
	if e.rowCount == 1 {
		noun = "row"
	}
	return fmt.Appendf(dst, "(%d %s)\n", e.rowCount, noun)
}
