// Package kafka tests the kafka input and output and the debezium_mongo processor end to end.
package kafka

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

type object = fixture.Object

func TestMain(m *testing.M) { fixture.Main(m) }
