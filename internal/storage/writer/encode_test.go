package writer_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

// commitLargeBatch commits 5,000 rows of 1 KB, and returns the table's schema. The sample of a new table has about
// 2,000 of them. formatFields returns the fields of a row, each followed by a comma.
func (f *sinkFixture) commitLargeBatch(lsn string, formatFields func(rowIndex int) string) *schema.Schema {
	batch := &writer.Batch{Table: ordersTable, Namespace: "shop.orders", Policy: &evolve.Defaults}
	for i := range 5000 {
		doc := `{` + formatFields(i) + `"padding":"` + strings.Repeat("x", 1000) + `"}`
		for row := range newBatch(doc, newRow(fmt.Sprint(i), lsn)).Changes.All() {
			batch.Changes.Append(row)
		}
	}
	f.writeBatches(batch)
	tableSchema, err := f.loadTable().Schema()
	require.NoError(f.t, err)
	return tableSchema
}

func TestMisleadingSampleLeavesNoColumn(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	tableSchema := fixture.commitLargeBatch("1", func(rowIndex int) string {
		if rowIndex < 2400 {
			return `"n":"","list":[1],`
		}
		return `"n":1.5,"list":[1.5],`
	})
	assert.Equal(t, flatten.Real, tableSchema.FindField("n").Type)
	assert.Len(t, tableSchema.FindField("list").Stored, 1)
	assert.Equal(t, schema.ClassCounts{{Kind: flatten.EmptyString}: 2400, {Kind: flatten.Real}: 2600},
		fixture.loadCounts()["n"])
	assert.Len(t, fixture.readRows(), 5000)
}

func TestRareFieldIsPromotedByNextCommit(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	tableSchema := fixture.commitLargeBatch("1", func(rowIndex int) string {
		if rowIndex >= 4800 {
			return `"late":1,`
		}
		return ""
	})
	assert.Equal(t, flatten.Null, tableSchema.FindField("late").Type)
	assert.True(t, tableSchema.FindField("late").DynamicKinds.Has(flatten.Int))
	assert.Equal(t, schema.ClassCounts{{Kind: flatten.String}: 5000}, fixture.loadCounts()["padding"])

	tableSchema = fixture.commitLargeBatch("2", func(int) string { return `"frequent":true,` })
	assert.Equal(t, flatten.Int, tableSchema.FindField("late").Type)
	assert.Equal(t, flatten.Bool, tableSchema.FindField("frequent").Type)
	assert.Zero(t, tableSchema.FindField("frequent").DynamicKinds)
}

func (f *sinkFixture) loadCounts() schema.Counts {
	counts, err := f.loadTable().ValueCounts()
	require.NoError(f.t, err)
	return counts
}
