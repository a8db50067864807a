package rawbson

import (
	"bytes"
	"encoding/binary"
	"math"
)

// Type is a BSON element type.
type Type byte

// The BSON types. Missing is the type of the zero Value.
const (
	Missing Type = iota
	Double
	String
	Document
	Array
	Binary
	Undefined
	ObjectID
	Bool
	Date
	Null
	Regex
	DBPointer
	Code
	Symbol
	CodeWithScope
	Int32
	Timestamp
	Int64
	Decimal128
	MaxKey Type = 0x7f
	MinKey Type = 0xff
)

// Binary subtypes that need special handling.
const (
	SubtypeOld  = 2 // The payload of this subtype starts with a second length prefix.
	SubtypeUUID = 4
)

// Value is an element's type and its encoded bytes.
type Value struct {
	Type Type
	Data []byte
}

// Int returns an Int32, an Int64 or a Date's milliseconds.
func (v Value) Int() int64 {
	if v.Type == Int32 {
		return int64(int32(binary.LittleEndian.Uint32(v.Data)))
	}
	return int64(binary.LittleEndian.Uint64(v.Data))
}

// Float returns a Double.
func (v Value) Float() float64 {
	return math.Float64frombits(binary.LittleEndian.Uint64(v.Data))
}

// Text returns the bytes of a String, Code or Symbol, or a DBPointer's namespace.
func (v Value) Text() []byte { return v.Data[4 : 3+readLength(v.Data)] }

// Binary returns a Binary's subtype and payload.
func (v Value) Binary() (subtype byte, payload []byte) {
	subtype, payload = v.Data[4], v.Data[5:]
	if subtype == SubtypeOld && len(payload) >= 4 && readLength(payload) == len(payload)-4 {
		payload = payload[4:]
	}
	return subtype, payload
}

// IsUUID reports whether v is a Binary that holds a standard UUID.
func (v Value) IsUUID() bool {
	return v.Type == Binary && len(v.Data) == 21 && v.Data[4] == SubtypeUUID
}

// Timestamp returns a Timestamp's seconds and ordinal.
func (v Value) Timestamp() (seconds, ordinal uint32) {
	return binary.LittleEndian.Uint32(v.Data[4:]), binary.LittleEndian.Uint32(v.Data)
}

// Regex returns a Regex's parts.
func (v Value) Regex() (pattern, options []byte) {
	pattern, options, _ = bytes.Cut(v.Data[:len(v.Data)-1], []byte{0})
	return pattern, options
}

// Scope returns a CodeWithScope's code and its scope document.
func (v Value) Scope() (code, scope []byte) {
	code = Value{Code, v.Data[4:]}.Text()
	return code, v.Data[9+len(code):]
}
