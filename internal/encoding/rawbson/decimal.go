package rawbson

import (
	"encoding/binary"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// highCoefficientMask selects the coefficient bits in the high 64 bits of a Decimal128.
const highCoefficientMask = 1<<49 - 1

// Decimal returns a Decimal128. IEEE 754 defines a coefficient of more than 34 digits as zero, so Decimal clears it.
// The driver would format such a value as a string that cannot be parsed.
func (v Value) Decimal() bson.Decimal128 {
	const limitHigh, limitLow = 0x1ed09bead87c0, 0x378d8e6400000000 // 10^34
	high, low := binary.LittleEndian.Uint64(v.Data[8:]), binary.LittleEndian.Uint64(v.Data)
	highBits := high & highCoefficientMask
	exceedsLimit := highBits > limitHigh || (highBits == limitHigh && low >= limitLow)
	if exceedsLimit && high>>61&3 != 3 {
		high, low = high-highBits, 0
	}
	return bson.NewDecimal128(high, low)
}

// FixedPoint is a decimal number with the magnitude Coefficient / 10^Scale, such as a currency amount.
type FixedPoint struct {
	IsNegative  bool
	Coefficient uint64
	Scale       int
}

// AsFixedPoint converts a Decimal128. ok is false if it has more than 15 digits or a scale outside 0 to 22. Within
// these limits, a float64 represents both the coefficient and 10^Scale exactly.
func (v Value) AsFixedPoint() (number FixedPoint, ok bool) {
	const exponentBias = 6176
	high, low := v.Decimal().GetBytes()
	number = FixedPoint{high>>63 == 1, low, exponentBias - int(high>>49&(1<<14-1))}
	return number, high&highCoefficientMask == 0 && low < 1e15 && number.Scale >= 0 && number.Scale <= 22
}
