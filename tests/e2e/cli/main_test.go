// Package cli tests the commands end to end: config checks, init, doctor, status, verify, streams and the docs.
package cli

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

type object = fixture.Object

func TestMain(m *testing.M) { fixture.Main(m) }
