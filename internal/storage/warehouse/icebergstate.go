package warehouse

import (
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// icebergState is an iceberg-go table that copies its properties and its schema once, and not on each call. The caller
// must not modify them.
type icebergState struct {
	*table.Table
	getProperties func() iceberg.Properties
	getSchema     func() *iceberg.Schema
}

func newIcebergState(icebergTable *table.Table) icebergState {
	return icebergState{
		Table:         icebergTable,
		getProperties: sync.OnceValue(func() iceberg.Properties { return icebergTable.Properties() }),
		getSchema:     sync.OnceValue(func() *iceberg.Schema { return icebergTable.Schema() }),
	}
}

func (s icebergState) Properties() iceberg.Properties { return s.getProperties() }

func (s icebergState) Schema() *iceberg.Schema { return s.getSchema() }
