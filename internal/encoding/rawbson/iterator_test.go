package rawbson_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	. "github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// visitValues calls every accessor on every value of doc, at any depth.
func visitValues(doc []byte) error {
	iterator := NewIterator(doc)
	for iterator.Next() {
		var err error
		switch value := iterator.Value(); value.Type {
		case Document, Array:
			err = visitValues(value.Data)
		case CodeWithScope:
			_, scope := value.Scope()
			err = visitValues(scope)
		case String, Code, Symbol, DBPointer:
			value.Text()
		case Int32, Int64, Date:
			value.Int()
		case Double:
			value.Float()
		case Binary:
			value.Binary()
		case Timestamp:
			value.Timestamp()
		case Decimal128:
			value.Decimal()
		case Regex:
			value.Regex()
		}
		if err != nil {
			return err
		}
	}
	return iterator.Err()
}

func wrapElements(elements []byte) []byte {
	doc, start := BeginDocument(nil)
	doc = EndDocument(append(doc, elements...), start)
	return doc[:len(doc):len(doc)] // Without spare capacity, slicing past the end panics.
}

func TestIteratorMatchesDriver(t *testing.T) {
	generator := oracle.NewGenerator(1)
	for i := range 300 {
		doc := generator.Document(generator.ID(i))
		elements, err := doc.Elements()
		require.NoError(t, err)
		iterator := NewIterator(doc)
		for _, expected := range elements {
			require.True(t, iterator.Next())
			require.Equal(t, expected.Key(), string(iterator.Key()))
			require.Equal(t, Value{Type: Type(expected.Value().Type), Data: expected.Value().Value}, iterator.Value())
		}
		require.False(t, iterator.Next())
		require.NoError(t, visitValues(doc))
	}
}

func TestEveryTruncationIsAnError(t *testing.T) {
	generator := oracle.NewGenerator(2)
	for range 500 {
		value := generator.Value(0)
		element := append(AppendKey(nil, Type(value.Type), "key"), value.Data...)
		doc := wrapElements(element)
		for length := range len(doc) {
			require.ErrorIs(t, visitValues(doc[:length]), ErrMalformed, "%d bytes of %x", length, doc)
		}
		for length := 1; length < len(element); length++ { // The document's length prefix matches the truncated size.
			require.ErrorIs(t, visitValues(wrapElements(element[:length])), ErrMalformed, "%d bytes of %x",
				length, element)
		}
	}
}

func TestCorruptElementIsAnError(t *testing.T) {
	for name, element := range map[string]string{
		"unknown type":            "\x14a\x00",
		"early terminator":        "\x00\x0aa\x00",
		"string of length 0":      "\x02a\x00\x00\x00\x00\x00",
		"string of length -1":     "\x02a\x00\xff\xff\xff\xffx\x00",
		"string of 2 GiB":         "\x02a\x00\xff\xff\xff\x7fx\x00",
		"unterminated string":     "\x02a\x00\x02\x00\x00\x00xy",
		"binary of length -5":     "\x05a\x00\xfb\xff\xff\xff\x00",
		"document of 4 bytes":     "\x03a\x00\x04\x00\x00\x00",
		"unterminated document":   "\x03a\x00\x05\x00\x00\x00\x01",
		"code that fills a scope": "\x0fa\x00\x0e\x00\x00\x00\x06\x00\x00\x00abcde\x00",
	} {
		t.Run(name, func(t *testing.T) {
			assert.ErrorIs(t, visitValues(wrapElements([]byte(element))), ErrMalformed)
		})
	}
}

func TestSingleByteCorruptionDoesNotPanic(t *testing.T) {
	generator := oracle.NewGenerator(3)
	for documentIndex := range 30 {
		doc := bytes.Clone(generator.Document(generator.ID(documentIndex)))
		doc = doc[:len(doc):len(doc)]
		for i, originalByte := range doc {
			for _, doc[i] = range []byte{0, 0x0f, 0x7f, 0xff, originalByte + 1, originalByte - 1, originalByte} {
				if err := visitValues(doc); err != nil { // A modified value may still be valid BSON.
					require.ErrorIs(t, err, ErrMalformed)
				}
			}
		}
	}
}

func TestLookupReturnsFirstDuplicateKey(t *testing.T) {
	doc := wrapElements([]byte("\x10a\x00\x01\x00\x00\x00\x10a\x00\x02\x00\x00\x00"))
	assert.EqualValues(t, 1, Lookup(doc, "a").Int())
	assert.Equal(t, Missing, Lookup(doc, "A").Type)
}

func TestDecimalOver34DigitsIsZero(t *testing.T) {
	const minDecimal = "-9999999999999999999999999999999999"
	value := Value{Type: Decimal128, Data: AppendDecimal(nil, oracle.MustParseDecimal(minDecimal))}
	assert.Equal(t, minDecimal, value.Decimal().String())
	high, low := value.Decimal().GetBytes()
	value.Data = AppendDecimal(nil, bson.NewDecimal128(high, low+1))
	assert.Equal(t, "-0", value.Decimal().String())
}

func TestConvertToExactInt(t *testing.T) {
	for float, expected := range map[float64]bool{
		-7: true, -(1 << 63): true, 1<<63 - 1024: true,
		0.5: false, 1 << 63: false, math.Inf(-1): false, math.NaN(): false,
	} {
		t.Run(fmt.Sprint(float), func(t *testing.T) {
			integer, ok := ConvertToExactInt(float)
			assert.Equal(t, expected, ok && float64(integer) == float)
			assert.Equal(t, expected, ok)
		})
	}
}
