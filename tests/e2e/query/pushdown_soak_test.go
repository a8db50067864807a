//go:build soak

package query

import (
	"testing"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

func TestSoakPushdownPreservesResults(t *testing.T) {
	comparePushdownOverSeeds(t, fixture.SharedServer, 100, 40, 250)
}

func TestSoakShardedPushdownPreservesResults(t *testing.T) {
	comparePushdownOverSeeds(t, fixture.StartServer(t, mongod.StartShardedCluster), 200, 2, 200)
}
