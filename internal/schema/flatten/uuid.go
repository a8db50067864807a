package flatten

import "github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"

// UUIDFormat is the byte order in which a driver wrote UUIDs as binary values of subtype 3.
type UUIDFormat string

// UUIDBinary treats subtype 3 like any other binary value. The other formats are named after their drivers.
const (
	UUIDBinary UUIDFormat = "binary"
	UUIDCSharp UUIDFormat = "csharp"
	UUIDJava   UUIDFormat = "java"
	UUIDPython UUIDFormat = "python"
)

const subtypeLegacyUUID = 3

var uuidByteOrders = map[UUIDFormat][]int{
	UUIDCSharp: {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15},
	UUIDJava:   {7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8},
	UUIDPython: {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
}

// GetByteOrder returns, for each of the 16 bytes of a UUID, its index in the stored value. It is nil for UUIDBinary.
func (f UUIDFormat) GetByteOrder() []int { return uuidByteOrders[f] }

// convertLegacyUUID returns binary as a standard UUID if it is a UUID in this format, and otherwise unchanged.
func (f UUIDFormat) convertLegacyUUID(binary rawbson.Value) rawbson.Value {
	subtype, payload := binary.Binary()
	if subtype != subtypeLegacyUUID || len(payload) != 16 || f.GetByteOrder() == nil {
		return binary
	}
	data := append(rawbson.AppendInt32(make([]byte, 0, len(binary.Data)), 16), rawbson.SubtypeUUID)
	for _, index := range f.GetByteOrder() {
		data = append(data, payload[index])
	}
	return rawbson.Value{Type: rawbson.Binary, Data: data}
}
