// Package cdc tests the mongo_cdc input end to end: snapshots, change streams, checkpoints, resync and crash recovery.
package cdc

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

type object = fixture.Object

func TestMain(m *testing.M) { fixture.Main(m) }
