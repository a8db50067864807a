// Package query tests SQL end to end: the query and views commands, live queries, pushdown and external engines.
package query

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

type object = fixture.Object

func TestMain(m *testing.M) { fixture.Main(m) }
