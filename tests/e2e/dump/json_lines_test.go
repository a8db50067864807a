package dump

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// startJSONLinesLoad writes content to a file, and starts config/jsonl.yaml on it.
func startJSONLinesLoad(env *fixture.Environment, content string) *fixture.Process {
	env.T.Helper()
	env.Variables = []string{"FILE=" + env.WriteFile("in.jsonl", content), "TABLE=" + env.Namespace("c")}
	return env.StartInRepository("run", "config/jsonl.yaml")
}

func TestJSONLinesEncodingVariants(t *testing.T) {
	t.Parallel()
	sampleContent, err := os.ReadFile(fixture.GetRepositoryPath("resources/orders.jsonl"))
	require.NoError(t, err)
	baselineContent := string(sampleContent) + `{"_id": "long", "text": "` + strings.Repeat("x", 1<<20) + "\"}\n"
	for name, content := range map[string]string{
		"baseline":         baselineContent,
		"CRLF":             strings.ReplaceAll(baselineContent, "\n", "\r\n"),
		"byte-order mark":  "\uFEFF" + baselineContent,
		"blank lines":      "\n" + strings.ReplaceAll(baselineContent, "\n", "\n \n"),
		"space in dates":   strings.ReplaceAll(baselineContent, "01T09", "01 09"),
		"no final newline": strings.TrimSpace(baselineContent),
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.New(t)
			startJSONLinesLoad(env, content).RequireSuccess()
			var documents []bson.Raw
			for line := range strings.Lines(baselineContent) {
				documents = append(documents, env.ParseDocument(line))
			}
			require.NoError(t, env.CompareTable("c", documents))
		})
	}
}

func TestJSONLinesLastWriteWinsPerKey(t *testing.T) {
	env := fixture.New(t)
	var lines strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&lines, `{"_id": %d, "line": %d}`+"\n", i/4, i)
	}
	// Batches of one message on several threads cause the most reordering.
	env.Overrides["input"] = fixture.NewFileInput(env.WriteFile("in.jsonl", lines.String()))
	env.Extent["table"] = env.Namespace("c")
	env.StartPipeline().RequireSuccess()
	sql := "SELECT count(*), count(*) FILTER (line % 4 = 3) FROM " + env.ViewName("c")
	assert.Equal(t, "5000,5000", env.QueryValues(sql))
}

func TestUnarchivePreservesDocumentOrder(t *testing.T) {
	env := fixture.New(t)
	inputPath := env.WriteFile("in.json", `[{"_id": 1, "v": "first"}, {"_id": 1, "v": "last"}]`)
	env.Overrides["input"] = fixture.NewFileInput(inputPath)
	env.Processors = []any{object{"unarchive": object{"format": "json_array"}}}
	env.Extent["table"] = "temp.c"
	env.StartPipeline().RequireSuccess()
	assert.Equal(t, "last", env.QueryValues(`SELECT v FROM "kyma warehouse".temp.c`))
	assert.Contains(t, env.QueryValues("SHOW ALL TABLES"), "temp,c__changes")
}

func TestInvalidJSONLinesAreRejected(t *testing.T) {
	t.Parallel()
	for expected, line := range map[string]string{
		"invalid JSON at byte 16": `{"_id": 2, "a": }`,
		"has no _id":              `{"id": 2}`,
		"not UTF-8":               "{\"_id\": 2, \"a\": \"gr\xf6\xdfe\"}",
		"nested deeper":           `{"_id": 2, "a": ` + strings.Repeat("[", 100_000),
		"write it as a string":    `{"_id": 2, "a": 1.` + strings.Repeat("123456789", 5) + `}`,
	} {
		t.Run(expected, func(t *testing.T) {
			pipeline := startJSONLinesLoad(fixture.New(t), `{"_id": 1}`+"\n"+line+"\n")
			pipeline.RequireFailure("message_errored", "in.jsonl", "message 2 of the input", expected)
		})
	}
}

func TestFileReadErrorStopsPipeline(t *testing.T) {
	env := fixture.New(t)
	path := env.WriteFile("in.jsonl", `{"_id": 1}`+"\n"+`{"_id": 2, "text": "`+strings.Repeat("x", 100_000)+"\"}\n")
	env.Overrides["input"] = fixture.NewFileInput(path)
	env.Extent["table"] = "t"
	env.StartPipeline().RequireFailure("input_failed", "max_buffer_size")

	env.Variables = []string{"FILE=missing.jsonl"}
	env.StartInRepository("run", "config/jsonl.yaml").RequireFailure("input_failed", "missing.jsonl")
}
