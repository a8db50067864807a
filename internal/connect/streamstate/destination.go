package streamstate

import (
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// Destination is the warehouse and table that a kyma_extent output writes to. Benthos does not expose the output's
// config to an input, so only the kyma-connect command can determine it.
type Destination struct {
	Warehouse warehouse.Config
	// Table is empty unless every row goes to that one table.
	Table string
}
