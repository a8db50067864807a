//go:build soak

package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

func TestSoakInitAndDoctorThroughMongos(t *testing.T) {
	env := fixture.NewOnServer(t, fixture.StartServer(t, mongod.StartShardedCluster))
	env.RunAdminCommand(`{"shardCollection": "DB.c", "key": {"_id": "hashed"}}`)
	env.InsertSequence("c", 0, 100)
	assert.Contains(t, initAndRun(env, env.URL()), " 100 documents\n")
	env.RequireTablesMatch("c")
	report := env.StartDoctor().RequireSuccess()
	assert.Regexp(t, `(?s)a sharded cluster.*can read and stream.*mongos cannot read`, report)
}
