package writer_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

func TestFirstSnapshotDecidesTypes(t *testing.T) {
	const stringDoc, intDoc = `{"total":"n/a"}`, `{"total":1}`
	newRows := func(doc, lsn string, rowCount int) *writer.Batch {
		rows := make([]rowIdentity, rowCount)
		for i := range rows {
			rows[i] = newRow(doc+strconv.Itoa(i), lsn)
		}
		return newBatch(doc, rows...)
	}
	snapshotLSN := change.FormatSnapshotLSN("8205", 1)
	rowLSN := string(change.FormatSnapshotRowLSN(snapshotLSN, 0, 0))
	newTruncate := func() *writer.Batch {
		return newBatch(`{}`, rowIdentity{Namespace: "shop.orders", LSN: snapshotLSN})
	}
	for name, testCase := range map[string]struct {
		commits      []*writer.Batch
		expectedKind flatten.Kind
	}{
		"stream row during the snapshot": {
			[]*writer.Batch{newRows(stringDoc, "8206", 1), newRows(intDoc, rowLSN, 2), newTruncate()}, flatten.Int,
		},
		"stream row before the snapshot": {
			[]*writer.Batch{newRows(stringDoc, "8204", 1), newRows(intDoc, rowLSN, 2), newTruncate()}, flatten.String,
		},
		"stream rows after the snapshot": {
			[]*writer.Batch{newRows(intDoc, rowLSN, 1), newTruncate(), newRows(stringDoc, "8206", 2)}, flatten.Int,
		},
		"truncate record before the rows": {
			[]*writer.Batch{newTruncate(), newRows(intDoc, rowLSN, 1), newRows(stringDoc, "8206", 2)}, flatten.Int,
		},
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newSinkFixture(t, t.TempDir())
			for _, batch := range testCase.commits {
				fixture.writeBatches(batch)
			}
			tableSchema, err := fixture.loadTable().Schema()
			require.NoError(t, err)
			assert.Equal(t, schema.LogicalType{Kind: testCase.expectedKind, IsDecided: true},
				tableSchema.FindField("total").Logical)
		})
	}
}
