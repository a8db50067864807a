package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestDoctorChecksDumps(t *testing.T) {
	env := fixture.NewDump(t)
	env.DumpInput["paths"] = []string{"crm.users.json"}
	runDoctor := func(processors ...any) *fixture.Process {
		input := object{"mongo_dump": env.DumpInput}
		return env.StartDoctorWith(input, object{"kyma_extent": env.Extent}, processors...)
	}
	runDoctor().RequireFailure("input_failed", "crm.users.json: no such file")
	env.WriteFile("crm.users.json", `{"_id": 1} {"_id": 2} {"_id": 3}`)
	runDoctor().RequireSuccess()
	misspelledMask := object{"kyma_map": object{"collections": []string{"crm.user"}, "mapping": "root = this"}}
	runDoctor(misspelledMask).RequireFailure("crm.users")

	env.LoadDump("crm.users.json")
	env.WriteFile("crm.users.json", `{"_id": 1}`)
	runDoctor().RequireFailure("mongo_dump.allow_shrink: true")
}

func TestDoctorChecksKafka(t *testing.T) {
	kafka := fixture.NewKafkaWithFixedTable(t)
	runDoctor := func() *fixture.Process {
		return kafka.StartDoctorWith(object{"kafka": kafka.KafkaInput}, object{"kafka": kafka.KafkaOutput})
	}
	runDoctor().RequireSuccess()
	groups, err := kafka.Admin.ListGroups(t.Context())
	require.NoError(t, err)
	assert.Empty(t, groups)

	kafka.KafkaInput["topics"] = []string{"absent-input"}
	kafka.KafkaOutput["topic"] = "absent-output"
	runDoctor().RequireFailure("there is no topic absent-input", "there is no topic absent-output")
}
