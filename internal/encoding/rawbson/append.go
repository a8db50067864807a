package rawbson

import (
	"encoding/binary"
	"math"
	"strconv"
	"uuid"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// BeginDocument appends the length prefix of a document or array. Pass start to EndDocument.
func BeginDocument(dst []byte) (out []byte, start int) {
	return append(dst, 0, 0, 0, 0), len(dst)
}

// EndDocument terminates the document or array that BeginDocument started at offset start, and sets its length.
func EndDocument(dst []byte, start int) []byte {
	dst = append(dst, 0)
	SetLength(dst[start:], len(dst)-start)
	return dst
}

// SetLength overwrites the first 4 bytes of dst with length.
func SetLength(dst []byte, length int) { binary.LittleEndian.PutUint32(dst, uint32(length)) }

// AppendKey appends the type and key of an element. The caller must append the value next.
func AppendKey[S ~string | ~[]byte](dst []byte, valueType Type, key S) []byte {
	return append(append(append(dst, byte(valueType)), key...), 0)
}

// AppendString appends the value of a String, Code or Symbol.
func AppendString[S ~string | ~[]byte](dst []byte, value S) []byte {
	return append(append(AppendInt32(dst, int32(len(value)+1)), value...), 0)
}

// AppendInt32 appends the value of an Int32.
func AppendInt32(dst []byte, value int32) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(value))
}

// AppendInt64 appends the value of an Int64 or a Date.
func AppendInt64(dst []byte, value int64) []byte {
	return binary.LittleEndian.AppendUint64(dst, uint64(value))
}

// AppendDouble appends the value of a Double.
func AppendDouble(dst []byte, value float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(value))
}

// AppendDecimal appends the value of a Decimal128.
func AppendDecimal(dst []byte, value bson.Decimal128) []byte {
	high, low := value.GetBytes()
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, low), high)
}

// AppendUUIDText appends the hyphenated hex form of a value for which IsUUID is true.
func AppendUUIDText(dst []byte, value Value) []byte {
	dst, _ = uuid.UUID(value.Data[5:]).AppendText(dst) // AppendText never returns an error.
	return dst
}

// ConvertToExactInt converts value to an int64. The second result is false if the conversion would not be exact.
func ConvertToExactInt(value float64) (int64, bool) {
	if value < -(1<<63) || value >= 1<<63 || value != math.Trunc(value) {
		return 0, false
	}
	return int64(value), true
}

// AppendIDDocument appends the document {_id: id}.
func AppendIDDocument(dst []byte, id Value) []byte {
	dst, start := BeginDocument(dst)
	return EndDocument(append(AppendKey(dst, id.Type, "_id"), id.Data...), start)
}

// AppendIndex appends the type and key of the array element at index. The caller must append the value next.
func AppendIndex(dst []byte, valueType Type, index int) []byte {
	return append(strconv.AppendInt(append(dst, byte(valueType)), int64(index), 10), 0)
}
