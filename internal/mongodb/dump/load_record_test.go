package dump

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

func TestLoadRecordKeepsFormat1Keys(t *testing.T) {
	const storedJSON = `{"version":1,"digest":"ab","excluded_fields":["a"],"processing":"cd",` +
		`"written":"2023-11-14T22:13:20Z","position":{"Seconds":1700000000,"Ordinal":7},"number":9,"earlier":["ef"]}`
	var record loadRecord
	require.NoError(t, json.Unmarshal([]byte(storedJSON), &record))
	assert.Equal(t, "826553F10000000007-000000000009", record.formatLSN())
	encodedJSON, err := json.Marshal(record)
	require.NoError(t, err)
	assert.JSONEq(t, storedJSON, string(encodedJSON))
}

func TestCollectionNamesAreCheckedBeforeAnyWrite(t *testing.T) {
	fixture := newLoadFixture(t)
	fixture.writeFile("crm.users.json", `{"_id": 1}`)
	fixture.writeFile("crm.notes.json", `{"_id": 1}`)
	var err error
	fixture.config.Selection, err = selection.New(selection.Config{Collections: []string{"crm.users"}})
	require.NoError(t, err)
	errMismatch := errors.New("no such collection")
	fixture.config.CheckCollectionNames = func(names []change.Namespace) error {
		assert.Equal(t, []change.Namespace{change.ParseNamespace("crm.notes"), change.ParseNamespace("crm.users")},
			names)
		return errMismatch
	}
	require.ErrorIs(t, fixture.loadPaths(fixture.directory), errMismatch)
	require.ErrorIs(t, Check(t.Context(), fixture.config), errMismatch)
	assert.Empty(t, fixture.changes)

	fixture.config.CheckCollectionNames = nil
	require.NoError(t, Check(t.Context(), fixture.config))
	assert.Empty(t, fixture.storedRecords)
}
