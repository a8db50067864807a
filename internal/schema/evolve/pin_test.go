package evolve

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

func TestDescribeIneffectivePins(t *testing.T) {
	table := newTrackedTable(t, Defaults)
	table.runStep(`{"customer":{"id":1},"prices":[1.5],"items":[{"qty":1}]}`, true)
	policy := Policy{Pins: map[string]flatten.Kind{
		"customer": flatten.Dynamic, "prices[]": flatten.Decimal, "a.b.c": flatten.Long,
		"customer.id": flatten.Long, "prices": flatten.List, "items[].qty": flatten.Long, "absent": flatten.Long,
	}}
	assert.Equal(t, []string{
		`the field "a.b.c" is pinned, but is nested deeper than flatten_depth, 2, so it gets no column`,
		`the pin "customer" has no effect, since that object is flattened: pin its fields, or lower flatten_depth`,
		`the pin "prices[]" has no effect, since the element type of a list cannot be pinned`,
	}, policy.DescribeIneffectivePins(table.schema))
}
