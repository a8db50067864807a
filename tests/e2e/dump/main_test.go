// Package dump tests loading files end to end: mongodump and mongoexport output, and JSON Lines.
package dump

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

type object = fixture.Object

func TestMain(m *testing.M) { fixture.Main(m) }
