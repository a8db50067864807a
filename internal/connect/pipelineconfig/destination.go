package pipelineconfig

import (
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// ShareDestination stores the warehouse and the table of the config's only kyma_extent in the pipeline state, so that
// mongo_dump needs no cache or table name in its own config.
func (c Config) ShareDestination(resources *service.Resources) {
	extents := c.getExtentOutputs()
	if len(extents) != 1 || c.root.GetChild("output") == nil { // In streams mode, c contains only resources.
		return
	}
	warehouseConfig, err := parseWarehouse(extents[0])
	if err != nil { // kyma_extent reports the malformed field.
		return
	}
	destination := streamstate.Destination{Warehouse: warehouseConfig}
	if table := getString(extents[0].fields, "table"); !strings.Contains(table, "${!") {
		destination.Table = table
	}
	streamstate.GetPipeline(resources).SoleDestination = &destination
}

// FindDestinations returns the result of FindTargets in the form that the inputs use.
func (c Config) FindDestinations(namespace change.Namespace) (destinations []streamstate.Destination) {
	for _, target := range c.FindTargets(namespace) {
		destinations = append(destinations, streamstate.Destination{Warehouse: target.Warehouse, Table: target.Table})
	}
	return destinations
}
