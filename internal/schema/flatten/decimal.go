package flatten

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// The precision and scale of a Decimal column.
const (
	DecimalPrecision = 38
	DecimalScale     = 18
)

var decimalLimit = pow10(DecimalPrecision)

func (v *Value) setDecimal(mode DecimalMode) {
	v.Kind = Outlier
	switch mode {
	case DecimalString:
		v.Kind = String
	case DecimalDecimal:
		if _, _, ok := v.computeSmallUnscaled(); ok || v.computeUnscaled() != nil {
			v.Kind = Decimal
		}
	default:
		if amount, ok := v.Raw.AsFixedPoint(); ok {
			v.setAmount(amount)
		} else {
			v.setAnyDecimal(v.Raw.Decimal())
		}
	}
}

// setAmount is the fast path of setAnyDecimal, without math/big. Without it, loading a dump with two Decimal128 columns
// takes 35% more CPU time.
func (v *Value) setAmount(amount rawbson.FixedPoint) {
	sign := int64(1)
	if amount.IsNegative {
		sign = -1
	}
	if amount.Scale == 0 && (amount.Coefficient != 0 || sign > 0) {
		v.Kind, v.Number = Long, sign*int64(amount.Coefficient)
	} else {
		// Both operands are exact, so the quotient is the nearest double. With at most 15 digits, the shortest
		// representation of that double equals the decimal.
		v.setFloat(math.Copysign(float64(amount.Coefficient)/math.Pow10(amount.Scale), float64(sign)))
	}
}

func (v *Value) setAnyDecimal(decimal bson.Decimal128) {
	_, exponent, err := decimal.BigInt()
	if err != nil { // The decimal is NaN or infinite.
		return
	}
	literal := decimal.String()
	exactValue, _ := new(big.Rat).SetString(literal)
	isNegativeZero := exactValue.Sign() == 0 && literal[0] == '-'
	if exponent >= 0 && exactValue.Num().IsInt64() && !isNegativeZero {
		v.Kind, v.Number = Long, exactValue.Num().Int64()
	} else if float, err := strconv.ParseFloat(literal, 64); err == nil {
		shortestForm, _ := new(big.Rat).SetString(strconv.FormatFloat(float, 'e', -1, 64))
		if shortestForm.Cmp(exactValue) == 0 {
			v.setFloat(float)
		}
		// Above 2^53, a double's shortest representation can be a different integer than the double's exact value,
		// and ConvertExactly would store the exact value in a long column.
		integer, ok := rawbson.ConvertToExactInt(float)
		if ok && v.Kind == Real && exactValue.Num().IsInt64() && exactValue.Num().Int64() != integer {
			v.Kind, v.Number = Long, exactValue.Num().Int64()
		}
	}
}

// computeSmallUnscaled is the fast path of computeUnscaled, without math/big, for a value such as an amount of money.
// It returns the two halves of a 128-bit integer in two's complement.
func (v *Value) computeSmallUnscaled() (high, low uint64, ok bool) {
	amount, ok := v.Raw.AsFixedPoint()
	if !ok || amount.Scale > DecimalScale || (amount.IsNegative && amount.Coefficient == 0) {
		return 0, 0, false
	}
	high, low = bits.Mul64(amount.Coefficient, uint64(math.Pow10(DecimalScale-amount.Scale)))
	if amount.IsNegative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, _ = bits.Sub64(0, high, borrow)
	}
	return high, low, true
}

// computeUnscaled returns the Decimal128 times 10^DecimalScale, or nil if a Decimal column cannot represent it.
func (v *Value) computeUnscaled() *big.Int {
	decimal := v.Raw.Decimal()
	coefficient, exponent, err := decimal.BigInt()
	shift := exponent + DecimalScale
	switch highBits, _ := decimal.GetBytes(); {
	case err != nil, coefficient.Sign() == 0 && highBits>>63 == 1:
		return nil
	case coefficient.Sign() == 0:
		return coefficient
	case shift > DecimalPrecision || shift < -DecimalPrecision:
		return nil
	case shift >= 0:
		coefficient.Mul(coefficient, pow10(shift))
	default:
		if _, remainder := coefficient.QuoRem(coefficient, pow10(-shift), new(big.Int)); remainder.Sign() != 0 {
			return nil
		}
	}
	if coefficient.CmpAbs(decimalLimit) >= 0 {
		return nil
	}
	return coefficient
}

// AppendUnscaled appends a Decimal as 16 bytes of big-endian two's complement.
func (v *Value) AppendUnscaled(dst []byte) []byte {
	if high, low, ok := v.computeSmallUnscaled(); ok {
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, high), low)
	}
	unscaled := v.computeUnscaled()
	if unscaled.Sign() < 0 {
		unscaled.Add(unscaled, new(big.Int).Lsh(big.NewInt(1), 128))
	}
	return append(dst, unscaled.FillBytes(make([]byte, 16))...)
}

func newDecimalValue(integer int64) rawbson.Value {
	const exponentZero = 6176 << 49
	high, magnitude := uint64(exponentZero), uint64(integer)
	if integer < 0 {
		high, magnitude = high|1<<63, -magnitude
	}
	decimal := bson.NewDecimal128(high, magnitude)
	return rawbson.Value{Type: rawbson.Decimal128, Data: rawbson.AppendDecimal(nil, decimal)}
}

func pow10(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}
