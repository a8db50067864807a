package layout

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// These bytes start the encoding of a value in a key.
const (
	nullFirstMarker = iota
	valueMarker
	nullLastMarker
)

// ListKeyColumns returns the field IDs of the columns whose cells the methods of Layout take, in that order.
func (l *Layout) ListKeyColumns() (fieldIDs []int) {
	for _, field := range l.PartitionFields {
		fieldIDs = append(fieldIDs, field.Source.ID)
	}
	for _, field := range l.SortFields {
		fieldIDs = append(fieldIDs, field.Source.ID)
	}
	return append(fieldIDs, extent.SystemColumns[0].ID)
}

// AppendPartitionKey appends a byte string that is unique to the partition of a row, and is no prefix of another one.
func (l *Layout) AppendPartitionKey(key []byte, cells []extent.Cell) []byte {
	for i, field := range l.PartitionFields {
		cell := newCell(field.transformCell(cells[i]))
		key = appendSortable(key, &cell, SortTerm{})
	}
	return key
}

// AppendSortKey appends a byte string that orders the rows of a partition by l.SortFields, and then by _kyma_pk.
func (l *Layout) AppendSortKey(key []byte, cells []extent.Cell) []byte {
	cells = cells[len(l.PartitionFields):]
	for i := range l.SortFields {
		key = appendSortable(key, &cells[i], l.SortFields[i].SortTerm)
	}
	return append(key, cells[len(l.SortFields)].Bytes...)
}

// ListPartitionValues returns the partition tuple of a row, in iceberg-go's types. NULL is nil.
func (l *Layout) ListPartitionValues(cells []extent.Cell) []any {
	values := make([]any, len(l.PartitionFields))
	for i, field := range l.PartitionFields {
		if literal := field.transformCell(cells[i]); literal.Valid {
			values[i] = literal.Val.Any()
		}
	}
	return values
}

func (f *PartitionField) transformCell(cell extent.Cell) iceberg.Optional[iceberg.Literal] {
	// An hour is an int32, which JavaScript's greatest date overflows. A range filter would then skip its partition.
	if _, isHour := f.Transform.(iceberg.HourTransform); isHour {
		const hourMicros = int64(time.Hour / time.Microsecond)
		cell.Number = min(max(cell.Number, math.MinInt32*hourMicros), math.MaxInt32*hourMicros)
	}
	return f.Transform.Apply(newLiteral(&cell))
}

func newLiteral(cell *extent.Cell) iceberg.Optional[iceberg.Literal] {
	var literal iceberg.Literal
	switch cell.Kind {
	case flatten.Null:
	case flatten.Bool:
		literal = iceberg.BoolLiteral(cell.Number != 0)
	case flatten.Int:
		literal = iceberg.Int32Literal(cell.Number)
	case flatten.Long:
		literal = iceberg.Int64Literal(cell.Number)
	case flatten.Real:
		literal = iceberg.Float64Literal(math.Float64frombits(uint64(cell.Number)))
	case flatten.Date:
		literal = iceberg.DateLiteral(cell.Number)
	case flatten.Timestamp:
		literal = iceberg.TimestampLiteral(cell.Number)
	case flatten.Decimal:
		unscaled := decimal128.New(int64(binary.BigEndian.Uint64(cell.Bytes)), binary.BigEndian.Uint64(cell.Bytes[8:]))
		literal = iceberg.DecimalLiteral{Val: unscaled, Scale: flatten.DecimalScale}
	default:
		literal = iceberg.StringLiteral(cell.Bytes)
	}
	return iceberg.Optional[iceberg.Literal]{Val: literal, Valid: literal != nil}
}

// newCell is the inverse of newLiteral, except that every integer is a Long.
func newCell(literal iceberg.Optional[iceberg.Literal]) extent.Cell {
	cell := extent.Cell{Kind: flatten.Long}
	switch value := literal.Val.(type) {
	case iceberg.BoolLiteral:
		if value {
			cell.Number = 1
		}
	case iceberg.Int32Literal:
		cell.Number = int64(value)
	case iceberg.Int64Literal:
		cell.Number = int64(value)
	case iceberg.DateLiteral:
		cell.Number = int64(value)
	case iceberg.TimestampLiteral:
		cell.Number = int64(value)
	case iceberg.Float64Literal:
		return extent.Cell{Kind: flatten.Real, Number: int64(math.Float64bits(float64(value)))}
	case iceberg.DecimalLiteral:
		unscaled := binary.BigEndian.AppendUint64(nil, uint64(value.Val.HighBits()))
		return extent.Cell{Kind: flatten.Decimal, Bytes: binary.BigEndian.AppendUint64(unscaled, value.Val.LowBits())}
	case iceberg.StringLiteral:
		return extent.Cell{Kind: flatten.String, Bytes: []byte(value)}
	default:
		return extent.Cell{}
	}
	return cell
}

// appendSortable appends an encoding of cell whose byte order is Iceberg's order under term.
func appendSortable(key []byte, cell *extent.Cell, term SortTerm) []byte {
	if cell.Kind == flatten.Null && term.HasNullsLast {
		return append(key, nullLastMarker)
	}
	if cell.Kind == flatten.Null {
		return append(key, nullFirstMarker)
	}
	key = append(key, valueMarker)
	start := len(key)
	switch cell.Kind {
	case flatten.String, flatten.Dynamic:
		key = appendTerminated(key, cell.Bytes)
	case flatten.Decimal:
		key = append(key, cell.Bytes...)
		key[start] ^= 0x80
	default:
		number := cell.Number
		if cell.Kind == flatten.Real && math.IsNaN(math.Float64frombits(uint64(number))) {
			number = math.MaxInt64
		} else if cell.Kind == flatten.Real {
			number = extent.FlipNegativeDouble(number)
		}
		key = binary.BigEndian.AppendUint64(key, uint64(number)^1<<63)
	}
	for i := start; term.IsDescending && i < len(key); i++ {
		key[i] = ^key[i]
	}
	return key
}

// appendTerminated appends text and two NULs. A NUL inside text is followed by 0xFF, which preserves the order.
func appendTerminated(key, text []byte) []byte {
	for i := bytes.IndexByte(text, 0); i >= 0; i = bytes.IndexByte(text, 0) {
		key = append(append(key, text[:i+1]...), 0xFF)
		text = text[i+1:]
	}
	return append(append(key, text...), 0, 0)
}
