package query

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

func TestCheckBindsStatementWithoutExecution(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 9)
	env.UpdateMany("c", `{"_id": 4}`, `{"$set": {"rare": 1}}`)
	session := openLiveSession(env, withSampleSize(2))
	checkQuery := func(sql string) error { return session.CheckStatement(t.Context(), sql) }

	require.NoError(t, checkQuery("SELECT rare, error(n::VARCHAR) FROM "+env.FormatLiveCall("c")))
	outputPath := env.JoinPath("out.csv")
	require.NoError(t, checkQuery("COPY (SELECT 1) TO '"+outputPath+"'"))
	require.ErrorContains(t, checkQuery("COPY (SELECT 1) TO '"+outputPath+"'; SELEC 1"), "syntax error")
	assert.NoFileExists(t, outputPath)
	require.ErrorContains(t, checkQuery("SELECT absent FROM "+env.FormatLiveCall("c")), "absent")
	require.ErrorContains(t, checkQuery("FROM "+env.FormatLiveCall("absent")), "has no collection")
}

func TestPushdownPreservesPercentLimitAndDivisionByZero(t *testing.T) {
	env := fixture.New(t)
	env.InsertSequence("c", 0, 200)
	checker := newPushdownChecker(env)
	summary := checker.checkQuery(t, "0 1", "SELECT n FROM "+env.FormatLiveCall("c")+" ORDER BY n LIMIT 1 PERCENT")
	assert.False(t, summary.LimitPushed)
	checker.checkQuery(t, "1", "SELECT n FROM "+env.FormatLiveCall("c")+" WHERE 2 // n = 2 AND n > 0")
	checker.checkQuery(t, "0,", "SELECT n, 2 % n FROM "+env.FormatLiveCall("c")+" WHERE n = 0")
}
