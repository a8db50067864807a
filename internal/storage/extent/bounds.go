package extent

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// chunkBounds tracks the minimum and the maximum of the values of a column chunk, in Parquet's order.
type chunkBounds struct {
	hasValues bool
	// isUnbounded is true if a bound is too long for statistics. FindUnboundedColumns detects such a chunk.
	isUnbounded          bool
	minNumber, maxNumber int64
	minBytes, maxBytes   []byte
}

func (b *chunkBounds) addInteger(value int64) {
	if !b.hasValues || value < b.minNumber {
		b.minNumber = value
	}
	if !b.hasValues || value > b.maxNumber {
		b.maxNumber = value
	}
	b.hasValues = true
}

// addDouble adds the double that has valueBits. Bounds exclude NaN.
func (b *chunkBounds) addDouble(valueBits int64) {
	if !math.IsNaN(math.Float64frombits(uint64(valueBits))) {
		b.addInteger(FlipNegativeDouble(valueBits))
	}
}

// FlipNegativeDouble maps the bits of doubles to integers that have the same order. It is its own inverse.
func FlipNegativeDouble(valueBits int64) int64 { return valueBits ^ (valueBits >> 63 & math.MaxInt64) }

func (b *chunkBounds) addBytes(value []byte, compare func(a, b []byte) int) {
	if !b.hasValues || compare(value, b.minBytes) < 0 {
		b.minBytes = append(b.minBytes[:0], value...)
	}
	if !b.hasValues || compare(value, b.maxBytes) > 0 {
		b.maxBytes = append(b.maxBytes[:0], value...)
	}
	b.hasValues = true
}

// addBounds extends the bounds of the chunk to plain, which has values in the form of e.values.
func (e *leafEncoder) addBounds(plain []byte) {
	if !e.hasStatistics || e.bounds.isUnbounded || len(plain) == 0 {
		return
	}
	if e.valueBytes == 0 {
		e.addStringBounds(plain)
		return
	}
	for ; len(plain) > 0; plain = plain[e.valueBytes:] {
		switch e.kind {
		case flatten.Bool:
			e.bounds.addInteger(int64(plain[0]))
		case flatten.Int, flatten.Date:
			e.bounds.addInteger(int64(int32(binary.LittleEndian.Uint32(plain))))
		case flatten.Real:
			e.bounds.addDouble(int64(binary.LittleEndian.Uint64(plain)))
		case flatten.Decimal:
			e.bounds.addBytes(plain[:decimalBytes], compareDecimals)
		default:
			e.bounds.addInteger(int64(binary.LittleEndian.Uint64(plain)))
		}
	}
}

func (e *leafEncoder) addStringBounds(plain []byte) {
	var minValue, maxValue []byte
	for len(plain) > 0 {
		var value []byte
		value, plain = e.splitValue(plain)
		value = value[lengthBytes:]
		switch {
		case minValue == nil:
			minValue = value
			maxValue = value
		case bytes.Compare(value, maxValue) > 0:
			maxValue = value
		case bytes.Compare(value, minValue) < 0:
			minValue = value
		}
	}
	e.bounds.isUnbounded = max(len(minValue), len(maxValue)) > e.maxBoundBytes
	if !e.bounds.isUnbounded {
		e.bounds.addBytes(minValue, bytes.Compare)
		e.bounds.addBytes(maxValue, bytes.Compare)
	}
}

// compareDecimals compares two big-endian integers of the same length in two's complement.
func compareDecimals(a, b []byte) int {
	return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
}

// encodeStatistics returns the statistics of a chunk whose values have kind.
func (b *chunkBounds) encodeStatistics(kind flatten.Kind, nullCount int64) (statistics metadata.EncodedStatistics) {
	statistics.SetNullCount(nullCount)
	statistics.Signed = kind != flatten.String
	if b.hasValues && !b.isUnbounded {
		statistics.SetMin(encodeBound(kind, b.minNumber, b.minBytes, math.Copysign(0, -1)))
		statistics.SetMax(encodeBound(kind, b.maxNumber, b.maxBytes, 0))
	}
	return statistics
}

// encodeBound returns the plain encoding of a bound. Parquet requires zero as the bound of doubles to be signedZero.
func encodeBound(kind flatten.Kind, number int64, byteArray []byte, signedZero float64) []byte {
	switch kind {
	case flatten.Bool:
		return []byte{byte(number)}
	case flatten.Int, flatten.Date:
		return binary.LittleEndian.AppendUint32(nil, uint32(number))
	case flatten.Long, flatten.Timestamp:
		return binary.LittleEndian.AppendUint64(nil, uint64(number))
	case flatten.Real:
		double := math.Float64frombits(uint64(FlipNegativeDouble(number)))
		if double == 0 {
			double = signedZero
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(double))
	default:
		return append([]byte{}, byteArray...) // A nil slice would be a missing bound.
	}
}
