package evolve

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

var flatShape = flatten.Shape{Settings: flatten.Defaults, Flat: true}

func planScript(t *testing.T, planner *RowPlanner, namespace, script string) *Router {
	return planner.PlanBatch(t.Context(), namespace, flatten.Defaults, func(observer *Observer) (int, int) {
		return observeScript(t, observer, script), 0
	})
}

// formatRow returns the row that router renders for documentJSON, without its leading system columns.
func formatRow(t *testing.T, router *Router, documentJSON string, rowIndex int) string {
	event := newInsert(t, documentJSON)
	row, err := router.AppendRow(nil, flatShape, "shop.orders", event, rowIndex)
	require.NoError(t, err)
	return strings.TrimPrefix(string(row), string(flatten.OpenRow(nil, "shop.orders", event))+",")
}

func TestDemotionSplitsBatch(t *testing.T) {
	planner := &RowPlanner{Policy: Policy{Threshold: 3, Window: 5, MaxColumns: 9, Demotes: true}}
	router := planScript(t, planner, "a", `4*1 "x" {"n":1,"list":[1]}`)
	for _, testCase := range []struct {
		rowIndex      int
		doc, expected string
	}{
		{3, `{"n":7,"list":[{"$numberLong":"1"}]}`, `"n":7,"list":[{"$numberLong":"1"}],"_kyma_dynamic":null}`},
		{3, `{"n":7.0,"new":1,"no":null}`, `"n":7.0,"no":null,"_kyma_dynamic":{"new":1}}`},
		{3, `{"n":7.5}`, `"_kyma_dynamic":{"n":7.5}}`},
		{4, `{"n":7}`, `"_kyma_dynamic":{"n":7}}`},
	} {
		assert.Equal(t, testCase.expected, formatRow(t, router, testCase.doc, testCase.rowIndex))
	}
	assert.Equal(t, `"_kyma_dynamic":{"n":7}}`, formatRow(t, planScript(t, planner, "a", "7"), `{"n":7}`, 0))
}

func TestConformingRowEqualsRoutedRow(t *testing.T) {
	rowPrefix := string(flatten.OpenRow(nil, "shop.orders", newInsert(t, "{}")))
	for flatRow, isConforming := range map[string]bool{
		rowPrefix + `,"n":7,"no":null}`:            true,
		rowPrefix + `,"n":7.0,"list":[1]}`:         true,
		rowPrefix + `,"n":7.5}`:                    false,
		rowPrefix + `,"new":7}`:                    false,
		rowPrefix + `,"n":7,"_kyma_dynamic":null}`: false,
		`{"n":7}`: false,
	} {
		t.Run(flatRow, func(t *testing.T) {
			planner := &RowPlanner{Policy: smallPolicy}
			planScript(t, planner, "a", "3*1")
			event := newInsert(t, flatRow)
			router := planner.PlanBatch(t.Context(), "a", flatten.Defaults, func(observer *Observer) (int, int) {
				require.NoError(t, observer.ObserveRow(0, event, true))
				return 1, 0
			})
			actual, ok := AppendConformingRow(nil, []byte(flatRow), "shop.orders", event)
			require.Equal(t, isConforming, ok && router.IsConforming)
			if isConforming {
				assert.Equal(t, rowPrefix+","+formatRow(t, router, flatRow, 0), string(actual))
			}
		})
	}
}

func TestParsePlanRejectsInvalidPlans(t *testing.T) {
	for planJSON, expected := range map[string]string{
		`{"version":1`:  "unexpected end",
		`{"version":2}`: "the plan has version 2",
		`{"version":1,"columns":[{"name":"a","type":"x"}]}`:          "unknown type",
		`{"version":1,"columns":[{"name":"a","type":"outlier"}]}`:    "cannot be a column",
		`{"version":1,"columns":[{"name":"_kyma_op","type":"int"}]}`: "cannot be a column",
	} {
		t.Run(planJSON, func(t *testing.T) {
			_, err := ParsePlan(planJSON)
			assert.ErrorContains(t, err, expected)
		})
	}
}

// memoryStore is an in-memory Store and Logger.
type memoryStore struct {
	values     map[string][]byte
	err        error
	writeCount int
	warnings   []string
}

func (m *memoryStore) Get(_ context.Context, key string) ([]byte, bool, error) {
	return m.values[key], m.values[key] != nil, nil
}

func (m *memoryStore) Set(_ context.Context, key string, value []byte) error {
	m.writeCount++
	if m.err == nil {
		m.values[key] = value
	}
	return m.err
}

func (m *memoryStore) Warnf(format string, args ...any) {
	m.warnings = append(m.warnings, fmt.Sprintf(format, args...))
}

func TestRowPlannerPersistsPlans(t *testing.T) {
	store := &memoryStore{values: map[string][]byte{"schema_evolve.corrupt": []byte("{")}}
	planner := &RowPlanner{Policy: smallPolicy, Store: store, Log: store}
	listDecisions := func(namespace, script string) []Decision {
		plan, err := ParsePlan(planScript(t, planner, namespace, script).PlanJSON)
		require.NoError(t, err)
		return plan.Columns
	}
	intColumn := []Decision{{Name: "n", Type: flatten.Int}}
	store.err = errors.New("disk full")
	assert.Equal(t, intColumn, listDecisions("a", "3*1"))
	store.err = nil
	listDecisions("a", "1")
	listDecisions("a", "1")
	assert.Equal(t, 2, store.writeCount, "a failed write is repeated, and an unchanged plan is not")
	assert.Equal(t, []Decision{{Name: "n", Type: flatten.Bool}}, listDecisions("corrupt", "3*true"))

	planner = &RowPlanner{Policy: smallPolicy, Store: store, Log: store}
	assert.Equal(t, intColumn, listDecisions("a", `"x"`))
	require.Len(t, store.warnings, 2)
	assert.Contains(t, store.warnings[0], "disk full")
	assert.Contains(t, store.warnings[1], "inferred again")
}

func TestCachedPlanConvertsNoValue(t *testing.T) {
	store := &memoryStore{values: map[string][]byte{"schema_evolve.a": []byte(`{"version":1,"max_columns":9,` +
		`"columns":[{"name":"parsed","type":"long","coerces":true},` +
		`{"name":"n","type":"real","demoted_by":"string"}]}`)}}
	const documentJSON = `{"parsed":"7","n":1}`
	router := planScript(t, &RowPlanner{Policy: smallPolicy, Store: store, Log: store}, "a", documentJSON)
	assert.Equal(t, `"n":1,"_kyma_dynamic":{"parsed":"7"}}`, formatRow(t, router, documentJSON, 0))
}
