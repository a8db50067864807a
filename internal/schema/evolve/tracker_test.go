package evolve

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
)

const wideLong = "9007199254740993"

var smallPolicy = Policy{Threshold: 3, Window: 5, MaxColumns: 4}

func newInsert(t *testing.T, documentJSON string) *change.Change {
	doc, err := extjson.Parse(nil, []byte(documentJSON))
	require.NoError(t, err, documentJSON)
	return &change.Change{Key: change.Key{Type: "number", Text: []byte("1")}, Doc: doc}
}

// observeScript observes one row for each token of script, and returns their number. A token is a value of the field n,
// "-" for a document without that field, or a complete document. "N*token" repeats a token N times.
func observeScript(t *testing.T, observer *Observer, script string) (rowCount int) {
	for token := range strings.FieldsSeq(script) {
		count := 1
		if countLiteral, repeatedToken, ok := strings.Cut(token, "*"); ok {
			count, _ = strconv.Atoi(countLiteral)
			token = repeatedToken
		}
		if token == "-" {
			token = "{}"
		} else if token[0] != '{' || token[2] == '$' {
			token = `{"n":` + token + `}`
		}
		for range count {
			require.NoError(t, observer.ObserveRow(rowCount, newInsert(t, token), false))
			rowCount++
		}
	}
	return rowCount
}

// trackedTable is the state that a table keeps between commits.
type trackedTable struct {
	t       *testing.T
	policy  Policy
	tracker Tracker
	schema  *schema.Schema
	counts  schema.Counts
}

func newTrackedTable(t *testing.T, policy Policy) *trackedTable {
	tableSchema, err := schema.Parse("")
	require.NoError(t, err)
	tableSchema.InitSettings(flatten.Defaults)
	tableSchema.IsSampled = true
	return &trackedTable{t: t, policy: policy, schema: tableSchema, counts: schema.Counts{}}
}

// runStep commits a script for observeScript. These steps are commands instead: "snapshot" starts the first snapshot,
// "truncate" ends it, and "pin PATH TYPE" sets a pin.
func (s *trackedTable) runStep(step string, promotesAll bool) {
	var err error
	s.schema, err = schema.Parse(s.schema.String())
	require.NoError(s.t, err)
	switch words := strings.Fields(step); words[0] {
	case "snapshot", "truncate":
		s.schema.IsSampled = words[0] == "truncate"
		step = ""
	case "pin":
		s.policy.Pins, err = ParsePins(map[string]string{words[1]: words[2]})
		require.NoError(s.t, err)
		step = ""
	}
	update := s.tracker.BeginUpdate(s.schema, s.counts, s.policy)
	rowCount := observeScript(s.t, update.NewObserver(), step)
	update.Apply(promotesAll)
	update.Finish(rowCount)
	s.counts.Merge(update.Counts)
	s.counts = schema.ParseCounts(s.counts.String())
}

func formatType(kind flatten.Kind, listDepth uint8, members string) string {
	return flatten.Class{Kind: kind, ListDepth: listDepth}.String() + strings.TrimPrefix("("+members+")", "()")
}

func formatStorage(fields []*schema.Field) string {
	var columns []string
	for _, field := range fields {
		if field.DemotedBy != flatten.Null {
			columns = append(columns,
				fmt.Sprintf("%s %s until %s at %d", field.Name, field.Type, field.DemotedBy, field.TypedRowCount()))
		} else if field.Type != flatten.Null {
			columns = append(columns, field.Name+" "+field.Type.String())
		}
		for _, column := range field.Stored {
			members := formatStorage(column.Members)
			if column.HasDynamicMember {
				members += "..."
			}
			columns = append(columns, column.Name+" "+formatType(column.Kind, column.ListDepth, members))
		}
	}
	return strings.Join(columns, ", ")
}

func formatColumns(columns []schema.Column) string {
	var descriptions []string
	for _, column := range columns {
		description := column.Name
		if !column.IsSibling {
			description += " " + formatType(column.Kind, column.ListDepth, formatColumns(column.Members))
		}
		descriptions = append(descriptions, description)
	}
	return strings.Join(descriptions, ", ")
}

func TestStoredColumns(t *testing.T) {
	demote := Policy{Threshold: 3, Window: 5, MaxColumns: 4, Demotes: true}
	inferStrings := Policy{Threshold: 3, Window: 5, MaxColumns: 4, InferStrings: true, Demotes: true}
	// Each step is "commit => stored columns".
	for name, testCase := range map[string]struct {
		policy Policy
		steps  []string
	}{
		"the threshold":              {Defaults, []string{"99*1 =>", "1 => n int"}},
		"values at the window limit": {Defaults, []string{"99*1 900*- 1 => n int"}},
		"the window slides":          {Defaults, []string{"99*1 901*- 1 =>", "98*1 =>", "1 => n int"}},
		"nulls decide nothing":       {smallPolicy, []string{"9*null 1 1 =>", "null 1 => n int"}},
		"the type of most values":    {smallPolicy, []string{`"x" 1 "" "" "" 2 => n int`}},
		"only empty strings":         {smallPolicy, []string{`3*"" => n string`}},
		"only outliers":              {smallPolicy, []string{`3*{"$numberDecimal":"NaN"} =>`}},
		"int widens to long":         {demote, []string{"3*1 => n int", "2.0 => n int", "1e12 => n long"}},
		"ints among doubles":         {demote, []string{"10 10.5 11 => n real", "12 5000000000 => n real"}},
		"a double in a later commit": {demote, []string{"50*1 => n int", "1 1.1 => n int until real at 1"}},
		"a wide long among doubles":  {demote, []string{"3*1.5 " + wideLong + " => n real until long at 3"}},
		"demotion is permanent": {
			demote, []string{`8*1 "many" 7 => n int until string at 8`, "20*7 => n int until string at 0"},
		},
		"outliers demote nothing": {demote, []string{`3*1.5 {"$numberDecimal":"1E+400"} => n real`}},
		"keep_typed":              {smallPolicy, []string{`3*1 "x" => n int`, `1.1 [] ` + wideLong + " => n long"}},
		"max_columns": {
			Policy{Threshold: 1, Window: 1, MaxColumns: 2}, []string{`{"a":1,"b":true,"c":1} => a int, b bool`},
		},
		"a name too long for a column": {
			smallPolicy, []string{`3*{"` + strings.Repeat("x", flatten.MaxNameBytes+1) + `":1,"a":1} => a int`},
		},
		"strings are text by default": {smallPolicy, []string{`3*"1" => n string`}},
		"most strings parse as long":  {inferStrings, []string{`"x" "1" "2" => n long`, `"y" [] => n long`}},
		"half is no majority":         {inferStrings, []string{`"1" "2" "007" "+49" => n string`}},
		"strings and numbers": {
			inferStrings, []string{`1 "2" "2.5" => n real`, `"1.10" => n real, n%text string`},
		},
		"a typed string among ints": {inferStrings, []string{"3*1 => n int", `"2" => n long`, `"x" => n long`}},
		"text among ints":           {inferStrings, []string{"3*1 => n int", `"x" => n int until string at 0`}},
		"a pin":                     {demote, []string{"pin n int =>", `"x" => n int`, wideLong + " 1.5 => n int"}},
		"a list needs no threshold": {Defaults, []string{"[] =>", "[1] => n int[]", "[5000000000] => n long[]"}},
		"a list of other numbers": {
			smallPolicy, []string{"[1] => n int[]", "[1.5] => n int[], n__double_list real[]"},
		},
		"one column in one commit": {smallPolicy, []string{"[1] [1.5] => n real[]"}},
		"a stray list":             {smallPolicy, []string{`["a"] 3*"b" => n string, n__string_list string[]`}},
		"members": {smallPolicy, []string{
			`[{"a":1,"b":null}] => n struct[](a int)`,
			`[{"a":"x","b":{"c":[true]}}] => n struct[](a int, a__string string, b struct(c bool[]))`,
			`[{"d":1}] => n struct[](a int, a__string string, b struct(c bool[])...)`,
		}},
		"an empty struct": {smallPolicy, []string{"[{}] => n struct[](...)", `[{"a":1}] => n struct[](a int...)`}},
		"an object past the depth": {
			smallPolicy, []string{`[{"a":{"b":{"c":1}}}] => n struct[](a struct(b dynamic))`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := newTrackedTable(t, testCase.policy)
			for _, step := range testCase.steps {
				script, expected, _ := strings.Cut(step, "=>")
				table.runStep(script, false)
				require.Equal(t, strings.TrimSpace(expected), formatStorage(table.schema.Fields), step)
			}
		})
	}
}

func TestLogicalColumns(t *testing.T) {
	const decimal = `{"$numberDecimal":"1.5"}`
	// Each step is "commit => logical columns", or a command.
	for name, steps := range map[string][]string{
		"a stray value": {"1 => n int", `9*"x" true => n int, n__bool, n__string`},
		"the majority":  {`"x" 1 2 => n int, n__string`},
		"a tie":         {`"x" 1 => n string, n__long`},
		"empty strings": {`9*"" => n string`, `"" "" 1.5 => n real, n__string`},
		"nulls":         {"null => n string", "true => n bool"},
		"numbers widen": {"1 => n int", "2.0 => n int", "5000000000 => n long", "1.5 => n real"},
		"whole doubles": {"1 2.0 => n real"},
		"widening to decimal": {
			wideLong + " => n long", decimal + " => n decimal", "1.5 => n decimal, n__double",
		},
		"inexact widening":          {wideLong + " => n long", "9*1.5 => n long, n__double"},
		"a wide long among doubles": {"1.5 => n real", wideLong + " " + decimal + " => n real, n__long, n__decimal"},
		"a decimal out of range":    {`9*{"$numberDecimal":"1E+30"} ` + decimal + " => n decimal, n__json"},
		"the first snapshot": {
			"snapshot", `"x" => n string`, "2*1 => n int, n__string", "truncate", `9*"x" => n int, n__string`,
		},
		"lists": {
			"[] => n string[]", "[1] => n int[]", "[1.5] [] => n real[]", `["a"] "b" => n real[], n__string, n__json`,
		},
		"empty lists count":   {`"a" "b" [] [] [1] => n int[], n__string`},
		"mixed lists":         {`9*[1,"a"] => n string[], n__json`, "[1] => n int[], n__json"},
		"nested empty lists":  {"[[1]] [[]] => n int[][]"},
		"siblings of members": {`[{"a":1},{"a":2},{"a":"x"}] => n struct[](a int, a__string)`},
		"an id map":           {`{"n":{"12345":1}} [1] => n dynamic`, "1 => n dynamic, n__long"},
		"a pin retypes": {
			`1 9*"x" => n string, n__long`, "pin n long => n long, n__string", "1.5 => n long, n__double, n__string",
		},
		"a pin converts":  {"pin n decimal", `1.5 "2" => n decimal`, `"2.50" => n decimal, n%text string`},
		"a pin as JSON":   {`1 ["a"] => n int, n__json`, "pin n dynamic => n dynamic"},
		"a pin as a list": {`"a" "b" [1] => n string, n__json`, "pin n list => n int[], n__string"},
		"a pinned member": {"pin n[].a decimal", `[{"a":1.5}] => n struct[](a decimal)`},
		"a name collision": {
			`{"n__string":1} => n__string int`, `1 1 "x" => n__string int, n int, n__string%case2`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := newTrackedTable(t, Defaults)
			for _, step := range steps {
				script, expected, hasExpected := strings.Cut(step, " => ")
				table.runStep(script, false)
				if hasExpected {
					require.Equal(t, expected, formatColumns(table.schema.ListColumns()[1:]), step)
				}
			}
		})
	}
}

func TestWidenedColumnStillStoresParsedStrings(t *testing.T) {
	table := newTrackedTable(t, Policy{Threshold: 1, Window: 1, MaxColumns: 9, InferStrings: true})
	table.runStep(`"1"`, false)
	table.runStep(`"1.5"`, false)
	assert.Equal(t, "n real", formatColumns(table.schema.ListColumns()[1:]))
	assert.True(t, table.schema.FindField("n").CoercesOnWrite())
	table.runStep("pin n decimal", false)
	assert.False(t, table.schema.FindField("n").CoercesOnWrite())
}

func TestSmallSnapshotPromotesEveryField(t *testing.T) {
	assert.False(t, smallPolicy.IsSmallSnapshot(0))
	assert.False(t, smallPolicy.IsSmallSnapshot(smallPolicy.Window))
	table := newTrackedTable(t, smallPolicy)
	table.runStep(`{"a":1,"b":"x"} {"c":null}`, smallPolicy.IsSmallSnapshot(2))
	assert.Equal(t, "a int, b string", formatStorage(table.schema.Fields))
}

func TestTrackedPathsAreCapped(t *testing.T) {
	table := newTrackedTable(t, Defaults)
	var script strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&script, `{"a":1,"m":{"id%d":1},"list":[{"id%d":1}]} `, i, i)
	}
	script.WriteString(`100*{"late":true,"o":{"late":1}} `)
	for i := range 5000 {
		fmt.Fprintf(&script, `{"id%d":1} `, i)
	}
	table.runStep(script.String(), false)
	assert.Equal(t, flatten.Bool, table.schema.FindField("late").Type)
	assert.Equal(t, flatten.Int, table.schema.FindField("o.late").Type)
	assert.Len(t, table.schema.Fields, Defaults.MaxColumns-len(table.schema.FindField("list").Stored[0].Members))
}
