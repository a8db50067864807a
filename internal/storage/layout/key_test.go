package layout_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
)

func resolveLayout(t *testing.T, partitionBy, sortBy string, kind flatten.Kind) *layout.Layout {
	options, err := layout.ParseOptions(partitionBy, sortBy)
	require.NoError(t, err)
	return new(layout.Resolve(options, []extent.Column{{ID: 8, Name: "v", Kind: kind}}, nil))
}

func listAscendingCells() map[flatten.Kind][]extent.Cell {
	cells := map[flatten.Kind][]extent.Cell{}
	for _, number := range []int64{math.MinInt64, -1, 0, 255, 256, math.MaxInt64} {
		cells[flatten.Long] = append(cells[flatten.Long], extent.Cell{Kind: flatten.Long, Number: number})
	}
	for _, double := range []float64{math.Inf(-1), -2, -1, math.Copysign(0, -1), 0, 1.5, math.Inf(1), -math.NaN()} {
		cell := extent.Cell{Kind: flatten.Real, Number: int64(math.Float64bits(double))}
		cells[flatten.Real] = append(cells[flatten.Real], cell)
	}
	for _, text := range []string{"", "\x00", "\x00\x00", "\x00a", "a", "a\x00", "a\x01", "ab", "é"} {
		cells[flatten.String] = append(cells[flatten.String], extent.Cell{Kind: flatten.String, Bytes: []byte(text)})
	}
	for _, repeatedByte := range []byte{0x80, 0xFF, 0, 0x7F} {
		cell := extent.Cell{Kind: flatten.Decimal, Bytes: bytes.Repeat([]byte{repeatedByte}, 16)}
		cells[flatten.Decimal] = append(cells[flatten.Decimal], cell)
	}
	return cells
}

// The primary keys are in the opposite order, so they must not affect the result.
func TestSortKeysHaveTheOrderOfTheirValues(t *testing.T) {
	for kind, cells := range listAscendingCells() {
		for sortBy, expected := range map[string]struct{ valueOrder, nullOrder int }{
			"v": {-1, -1}, "v desc": {1, 1}, "v nulls last": {-1, 1}, "v desc nulls first": {1, -1},
		} {
			rowLayout := resolveLayout(t, "", sortBy, kind)
			compareCells := func(a, b extent.Cell, order int) int {
				keyA, keyB := []byte{0xFF, 0xFF}, []byte{}
				if order > 0 {
					keyA, keyB = keyB, keyA
				}
				return bytes.Compare(rowLayout.AppendSortKey(nil, []extent.Cell{a, {Bytes: keyA}}),
					rowLayout.AppendSortKey(nil, []extent.Cell{b, {Bytes: keyB}}))
			}
			for i, cell := range cells {
				assert.Equal(t, expected.nullOrder, compareCells(extent.Cell{}, cell, expected.nullOrder), sortBy)
				for _, greaterCell := range cells[i+1:] {
					assert.Equal(t, expected.valueOrder, compareCells(cell, greaterCell, expected.valueOrder),
						"%s: %v and %v", sortBy, cell, greaterCell)
				}
			}
		}
	}
}

// The hashes are the examples of Iceberg's specification.
func TestPartitionValuesFollowTheSpecification(t *testing.T) {
	before1970 := extent.Cell{Kind: flatten.Timestamp, Number: -time.Millisecond.Microseconds()}
	for _, testCase := range []struct {
		partitionBy string
		cell        extent.Cell
		expected    any
	}{
		{"year(v)", before1970, int32(-1)},
		{"month(v)", before1970, int32(-1)},
		{"day(v)", before1970, iceberg.Date(-1)},
		{"hour(v)", before1970, int32(-1)},
		{"hour(v)", extent.Cell{Kind: flatten.Timestamp, Number: 8.64e18}, int32(math.MaxInt32)},
		{"hour(v)", extent.Cell{Kind: flatten.Timestamp, Number: -8.64e18}, int32(math.MinInt32)},
		{"bucket(1000, v)", extent.Cell{Kind: flatten.Int, Number: 34}, int32(2017239379 % 1000)},
		{"bucket(1000, v)", extent.Cell{Kind: flatten.String, Bytes: []byte("iceberg")}, int32(1210000089 % 1000)},
		{"truncate(10, v)", extent.Cell{Kind: flatten.Long, Number: -1}, int64(-10)},
		{"truncate(2, v)", extent.Cell{Kind: flatten.String, Bytes: []byte("été")}, "ét"},
	} {
		rowLayout := resolveLayout(t, testCase.partitionBy, "", testCase.cell.Kind)
		assert.Equal(t, []any{testCase.expected}, rowLayout.ListPartitionValues([]extent.Cell{testCase.cell}))
		assert.Equal(t, []any{nil}, rowLayout.ListPartitionValues([]extent.Cell{{}}))
	}
}

func TestResolveExplainsIgnoredTerms(t *testing.T) {
	options, err := layout.ParseOptions("month(status), day(creatd_at), bucket(4, tags), shipped, _kyma_ns", "unknown")
	require.NoError(t, err)
	result := layout.Resolve(options, []extent.Column{
		{Name: "status", Kind: flatten.String},
		{Name: "created_at", Kind: flatten.Timestamp},
		{Name: "tags", Kind: flatten.String, ElementIDs: []int{0}},
		{Name: "shipped", Kind: flatten.String},
	}, map[string]bool{"shipped": true})
	assert.Len(t, result.PartitionFields, 1)
	assert.Equal(t, []layout.IgnoredTerm{
		{
			`partition_by applies month to the column "status" of type string, and it accepts only timestamp, date`,
			"", true,
		},
		{`partition_by names the column "creatd_at", which does not exist`, " Did you mean created_at?", true},
		{`partition_by names the column "tags", which is a list`, "", true},
		{`partition_by names the column "shipped", which has had no value`, "", false},
		{`sort_by names the column "unknown", which does not exist`, "", false},
	}, result.IgnoredTerms)
}
