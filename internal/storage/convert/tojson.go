package convert

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// appendJSON appends a value of valueSource in the encoding of _kyma_dynamic. A struct has its original keys, and lacks
// its null members.
func appendJSON(json []byte, valueSource *source, cells []extent.Cell) []byte {
	switch cells[0].Kind {
	case flatten.List:
		json = append(json, '[')
		for element := range extent.IterateChildren(cells) {
			json = append(appendJSON(json, valueSource, element), ',')
		}
		return append(bytes.TrimSuffix(json, []byte(",")), ']')
	case flatten.Struct:
		json = append(json, '{')
		for member := range extent.IterateChildren(cells) {
			if memberSource := valueSource.members[member[0].MemberIndex]; memberSource.field != nil {
				json = append(appendJSON(append(json, memberSource.jsonKey...), memberSource, member), ',')
			} else if object := member[0].Bytes; len(object) > len("{}") {
				json = append(append(json, object[1:len(object)-1]...), ',')
			}
		}
		return append(bytes.TrimSuffix(json, []byte(",")), '}')
	default:
		return appendScalarJSON(json, &cells[0])
	}
}

func appendScalarJSON(json []byte, cell *extent.Cell) []byte {
	switch cell.Kind {
	case flatten.Null:
		return append(json, "null"...)
	case flatten.Bool:
		return strconv.AppendBool(json, cell.Number != 0)
	case flatten.Int, flatten.Long:
		return strconv.AppendInt(json, cell.Number, 10)
	case flatten.Real:
		return extjson.Relaxed.AppendDouble(json, math.Float64frombits(uint64(cell.Number)))
	case flatten.Decimal:
		return append(appendDecimal(append(json, `{"$numberDecimal":"`...), cell.Bytes), `"}`...)
	case flatten.String:
		return extjson.AppendString(json, cell.Bytes)
	case flatten.Timestamp:
		return appendTimestampJSON(json, time.UnixMicro(cell.Number).UTC())
	case flatten.Date:
		return append(appendDate(append(json, '"'), cell.Number), '"')
	default:
		return append(json, cell.Bytes...)
	}
}

// appendTimestampJSON appends the value of a timestamp column as the first of these types that represents it exactly: a
// date, which has milliseconds, a BSON Timestamp, whose ordinal is the microseconds, or a string.
func appendTimestampJSON(json []byte, timestamp time.Time) []byte {
	micros := timestamp.Nanosecond() / int(time.Microsecond)
	switch seconds := timestamp.Unix(); {
	case micros%1000 == 0:
		return extjson.Relaxed.AppendDate(json, timestamp.UnixMilli())
	case seconds >= 0 && seconds <= math.MaxUint32:
		return fmt.Appendf(json, `{"$timestamp":{"t":%d,"i":%d}}`, seconds, micros)
	default:
		return append(timestamp.AppendFormat(append(json, '"'), time.RFC3339Nano), '"')
	}
}

// appendDecimal appends the value of a Decimal column without trailing zeros.
func appendDecimal(text, unscaled []byte) []byte {
	number := decimal128.New(int64(binary.BigEndian.Uint64(unscaled)), binary.BigEndian.Uint64(unscaled[8:]))
	if number.Sign() < 0 {
		text = append(text, '-')
	}
	digits := number.Abs().BigInt().Append(nil, 10)
	digits = append(bytes.Repeat([]byte("0"), max(flatten.DecimalScale+1-len(digits), 0)), digits...)
	pointIndex := len(digits) - flatten.DecimalScale
	text = append(text, digits[:pointIndex]...)
	if fraction := bytes.TrimRight(digits[pointIndex:], "0"); len(fraction) > 0 {
		text = append(append(text, '.'), fraction...)
	}
	return text
}
