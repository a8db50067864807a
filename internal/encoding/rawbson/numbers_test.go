package rawbson_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

type element struct {
	valueType rawbson.Type
	number    int64
}

func readElements(array []byte, readsRuns bool) (elements []element, _ error) {
	iterator := rawbson.NewIterator(array)
	var run rawbson.NumberRun
	for {
		if readsRuns && iterator.IsBeforeNumber() && iterator.NextNumbers(&run) {
			for _, number := range run.Values() {
				elements = append(elements, element{run.Type, number})
			}
			continue
		}
		if !iterator.Next() {
			return elements, iterator.Err()
		}
		value := iterator.Value()
		elements = append(elements, element{valueType: value.Type})
		if value.Type == rawbson.Int32 || value.Type == rawbson.Int64 || value.Type == rawbson.Double {
			elements[len(elements)-1].number = value.Int()
		}
	}
}

func FuzzNextNumbersEqualsNext(f *testing.F) {
	valueTypes := []rawbson.Type{rawbson.Int32, rawbson.Double, rawbson.Null, rawbson.Int64}
	for _, length := range []int{0, 1, 2, 33, 120} {
		for _, runLength := range []int{1, 7, 1000} {
			var elements []byte
			for i := range length {
				switch valueType := valueTypes[i/runLength%len(valueTypes)]; valueType {
				case rawbson.Int32:
					elements = rawbson.AppendInt32(rawbson.AppendIndex(elements, valueType, i), int32(-i))
				case rawbson.Null:
					elements = rawbson.AppendIndex(elements, valueType, i)
				default:
					elements = rawbson.AppendInt64(rawbson.AppendIndex(elements, valueType, i), int64(i)<<40)
				}
			}
			f.Add(elements)
			f.Add(elements[:max(0, len(elements)-1)])
		}
	}
	f.Fuzz(func(t *testing.T, elements []byte) {
		array, start := rawbson.BeginDocument(nil)
		array = rawbson.EndDocument(append(array, elements...), start)
		expected, expectedErr := readElements(array, false)
		actual, actualErr := readElements(array, true)
		require.Equal(t, expected, actual)
		require.Equal(t, expectedErr, actualErr)
	})
}
