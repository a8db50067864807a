// Package storage tests the stored tables end to end: column types, catalogs, maintenance and format compatibility.
package storage

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

type object = fixture.Object

func TestMain(m *testing.M) { fixture.Main(m) }
