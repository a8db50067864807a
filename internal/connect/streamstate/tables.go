package streamstate

import (
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// DeterminedTable is a table that receives every change of a collection, regardless of what the processors do.
type DeterminedTable struct {
	Warehouse warehouse.Config
	Name      warehouse.TableName
	// PinPolicy has the pins and max_columns of the schema_evolve processors that those changes pass.
	PinPolicy evolve.Policy
}

// AddSourceCollection records a collection of an input that is not a Connector, even if it sends no change.
func (p *Pipeline) AddSourceCollection(namespace change.Namespace) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sourceCollections == nil {
		p.sourceCollections = map[change.Namespace]bool{}
	}
	p.sourceCollections[namespace] = true
}

// ListSourceCollections returns the collections that the inputs are known to read, in any order.
func (p *Pipeline) ListSourceCollections() []change.Namespace {
	p.mu.Lock()
	namespaces := slices.Collect(maps.Keys(p.sourceCollections))
	p.mu.Unlock()
	for _, connector := range p.Connectors() {
		for _, collection := range connector.GetReport().Collections {
			if collection.DisabledReason == nil {
				namespaces = append(namespaces, change.ParseNamespace(collection.Namespace))
			}
		}
	}
	return namespaces
}
