package verify

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/zeebo/xxh3"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

// position is a hash of a field's name, and of the indexes and keys that lead to a value inside the field. Each term of
// a digest is seeded with a position, so the terms of a list can be computed one leaf column at a time, and still
// depend on the order of its elements.
type position uint64

// termKind separates the terms of values that have the same bits.
type termKind uint64

const (
	termBool termKind = iota + 1
	termInteger
	termDouble
	termDecimal
	termString
	termTimestamp
	termJSON
	// A list, a struct and each element of a list have a term, so that empty and null values are compared.
	termList
	termStruct
	termElement
)

// mixBits is the SplitMix64 finalizer, which is a bijection.
func mixBits(hash uint64) uint64 {
	hash = (hash ^ hash>>30) * 0xbf58476d1ce4e5b9
	hash = (hash ^ hash>>27) * 0x94d049bb133111eb
	return hash ^ hash>>31
}

func (p position) getSeed(kind termKind) uint64 { return mixBits(uint64(p) + uint64(kind)) }

func (p position) enterElement(index int) position {
	return position(p.hashInteger(termList, int64(index)))
}

// enterMember takes the xxh3 hash of the member's key.
func (p position) enterMember(keyHash uint64) position {
	return position(p.hashInteger(termStruct, int64(keyHash)))
}

func (p position) hashInteger(kind termKind, value int64) uint64 {
	return mixBits(p.getSeed(kind) + uint64(value))
}

func (p position) hashBytes(kind termKind, data []byte) uint64 {
	return xxh3.HashSeed(data, p.getSeed(kind))
}

// hashDouble hashes a whole number like the integer that it equals.
func (p position) hashDouble(value float64) uint64 {
	if math.IsNaN(value) { // JSON does not preserve the payload of a NaN.
		value = math.NaN()
	}
	number := flatten.Value{Kind: flatten.Real, Number: int64(math.Float64bits(value))}
	if number.ConvertExactly(flatten.Long) {
		return p.hashInteger(termInteger, number.Number)
	}
	return p.hashInteger(termDouble, number.Number)
}

const decimalBytes = 16

// hashDecimal takes the decimalBytes of a stored decimal. It hashes a whole number like the integer that it equals.
func (p position) hashDecimal(unscaled []byte) uint64 {
	const scaleFactor = 1e18
	high, low := binary.BigEndian.Uint64(unscaled), binary.BigEndian.Uint64(unscaled[8:])
	sign := int64(1)
	if int64(high) < 0 {
		sign = -1
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, _ = bits.Sub64(0, high, borrow)
	}
	if high < scaleFactor {
		magnitude, remainder := bits.Div64(high, low, scaleFactor)
		if remainder == 0 && (magnitude <= math.MaxInt64 || (magnitude == 1<<63 && sign < 0)) {
			return p.hashInteger(termInteger, sign*int64(magnitude))
		}
	}
	return p.hashBytes(termDecimal, unscaled)
}

// hashDate hashes a date like the timestamp of its midnight.
func (p position) hashDate(days int64) uint64 {
	const microsPerDay = 24 * 60 * 60 * 1e6
	return p.hashInteger(termTimestamp, days*microsPerDay)
}
