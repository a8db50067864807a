package bloblangscan

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var payloadReaders = []string{
	`status == "paid"`, `this.status`, `root.a = root.b`, `json("status")`, `meta a = status`,
	`from == "ada"`, `meta == 1`, `map.a`, `else`, `let`, `import`, `_`,
	"meta a = meta\nmeta b = 1", "meta a = if\nmeta b = 1",
	`status.contains(@collection)`, `["paid"].any(s -> s == status)`, `metadata(status)`,
	`x -> x.status`, `@a.or(x -> x.status)`, `[1].any(x -> x == 1) && x == 1`,
	`{status: 1}`, `match { "paid" => 1 }`, "match {\n@a == 1 => @b\n\"paid\" => 2\n}",
	`"#" + status`, `"\"" + status`, `"""a"b""" + status`, "# comment\nstatus",
}

var metadataReaders = []string{
	`@collection == "orders"`, `@"my key" == "this"`, `meta("database").has_prefix("json(")`, `meta origin = "mongodb"`,
	`root = if @collection == "a" { deleted() } else if @collection == "b" { nothing() }`, "# this.a\ntrue",
	`["a", "b"].any(prefix -> @collection.has_prefix(prefix))`, `@collection.(name -> name + name)`,
	`[1].fold(0, item -> item.tally + item.value)`, `random_int(seed: 7, max: 3) == 1.5`,
	`match @collection { "a" => 1, _ => 2 }`, "match {\n@collection == \"a\" => 1\n_ => 2\n}",
	"let name = @collection\nroot = $name", "if @a == 1 {\n  meta b = 2\n}", `errored() && error().contains("x")`,
	"map constant {\n  root = 1\n}\nmeta a = null.apply(\"constant\")",
}

func TestAnalyzeClassifiesPayloadAccess(t *testing.T) {
	for expected, mappings := range map[PayloadAccess][]string{
		StructuredAccess: payloadReaders,
		BytesAccess:      {`content().string()`, `"a".contains(content())`},
		NoAccess:         metadataReaders,
	} {
		for _, mapping := range mappings {
			t.Run(mapping, func(t *testing.T) {
				_, err := bloblang.Parse(mapping)
				require.NoError(t, err)
				assert.Equal(t, expected, Analyze(mapping).Payload)
			})
		}
	}
}

func TestAnalyzeListsMetadataKeys(t *testing.T) {
	usage := Analyze("meta a = @b + @\"c d\"\nmeta \"e\" = metadata(\"f\") + \"@g\"")
	assert.Equal(t, []string{"b", "c d", "f"}, usage.ReadKeys)
	assert.Equal(t, []string{"a", "e"}, usage.WrittenKeys)
	for _, mapping := range []string{`@`, `@.kyma_op`, `metadata()`, `meta("kyma_" + "op")`, `meta(key: "kyma_op")`} {
		t.Run(mapping, func(t *testing.T) { assert.True(t, Analyze(mapping).CanReadKey("kyma_op")) })
	}
	assert.True(t, Analyze(`meta = {}`).CanWriteKey("collection"))
	assert.True(t, Analyze(`if true { meta collection = "a" }`).CanWriteKey("collection"))
}

func TestAnalyzeDetectsMessageDeletion(t *testing.T) {
	for mapping, expected := range map[string]bool{
		"root = this\nroot.card = deleted()":              false,
		"root = this\nroot.a = if this.b { deleted() }":   false,
		"root = this\nmeta a = deleted()":                 false,
		`root = "deleted()"`:                              false,
		"root.a = 1\nroot = if this.b { deleted() }":      true,
		"let result = deleted()\nroot = $result":          true,
		`deleted()`:                                       true,
		"root.a = 1\nif this.b { root = deleted() }":      true,
		"map m {\nroot = deleted()\n}\nroot = 1.apply(@)": true,
	} {
		t.Run(mapping, func(t *testing.T) { assert.Equal(t, expected, Analyze(mapping).CanDelete) })
	}
}

func TestImportsAreAnalyzed(t *testing.T) {
	directory := t.TempDir()
	outerPath := filepath.Join(directory, "outer.blobl")
	innerPath := filepath.Join(directory, "inner.blobl")
	require.NoError(t, os.WriteFile(outerPath, []byte("import \"inner.blobl\"\nmeta a = 1.apply(\"m\")"), 0o600))
	for body, expected := range map[string]PayloadAccess{`@a`: NoAccess, `json("a")`: StructuredAccess} {
		t.Run(body, func(t *testing.T) {
			require.NoError(t, os.WriteFile(innerPath, []byte("map m {\nroot = "+body+"\n}"), 0o600))
			usage := Analyze(fmt.Sprintf("from %q", outerPath))
			assert.Equal(t, expected, usage.Payload)
			assert.Equal(t, []string{"a"}, usage.WrittenKeys)
		})
	}
	assert.Equal(t, StructuredAccess, Analyze(`from "missing.blobl"`).Payload)
}

func TestExtractQueriesSkipsEscapesAndNestedBraces(t *testing.T) {
	assert.Equal(t, []string{` {"a": "}"}.a `, `@b`}, ExtractQueries(`it's "${! {"a": "}"}.a }#${{! c }}${!@b}`))
}

// runMapping returns the payload that a mapping produces, or "failed".
func runMapping(executor *bloblang.Executor, payload, errorMessage string) string {
	message := service.NewMessage([]byte(payload))
	message.MetaSetMut("collection", "orders")
	if errorMessage != "" {
		message.SetError(errors.New(errorMessage))
	}
	result, err := message.BloblangQuery(executor)
	if err != nil {
		return "failed"
	}
	content, _ := result.AsBytes()
	return string(content)
}

// requireSoundness checks that a mapping with NoAccess returns the same result for different payloads.
func requireSoundness(t *testing.T, mapping string) (wasEvaluated bool) {
	t.Helper()
	usage := Analyze(mapping)
	if usage.Payload != NoAccess {
		return false
	}
	executor, err := bloblang.Parse(mapping)
	require.NoError(t, err, mapping)
	var results []string
	for _, payload := range []string{`"paid"`, `true`, `{"x": true, "status": "paid", "if": 1, "match": true}`} {
		results = append(results, runMapping(executor, payload, ""))
	}
	require.Equal(t, []string{results[0], results[0], results[0]}, results, mapping)
	return true
}

func generateExpression(random *rand.Rand, depth int, leaves, templates []string) string {
	if depth == 0 || random.IntN(4) == 0 {
		return leaves[random.IntN(len(leaves))]
	}
	expression := ""
	for index, part := range strings.Split(templates[random.IntN(len(templates))], "%") {
		if index > 0 {
			expression += generateExpression(random, depth-1, leaves, templates)
		}
		expression += part
	}
	return expression
}

func TestNoAccessImpliesIndependenceOfPayload(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	leaves := []string{`"paid"`, `true`, `1`, `@collection`, `@a`, `x`, `x`, `status`, `match`, `if`, `this`}
	templates := []string{
		`% == %`, `(%)`, `[%, %]`, `{"k": %}`, `[%].map_each(x -> %)`, `(%).or(x -> %)`, `(%).(x -> %)`, `x -> %`,
		`if % { % } else { % }`, `match { % => %, _ => % }`, `match % { % => % }`, `(%).catch(x -> %)`, `% | %`,
	}
	evaluatedCount := 0
	for range 600 {
		if requireSoundness(t, "root = ["+generateExpression(random, 2, leaves, templates)+"]") {
			evaluatedCount++
		}
	}
	assert.Greater(t, evaluatedCount, 60)
}

func FuzzTokenize(f *testing.F) {
	for _, seed := range append(payloadReaders, metadataReaders...) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		tokens, endOffset := tokenizeSource(source)
		require.LessOrEqual(t, endOffset, len(source))
		for _, token := range tokens {
			require.Equal(t, token.lexeme, source[token.offset:token.offset+len(token.lexeme)])
		}
		new(Usage).addReads(source, ".")
		ExtractQueries(source)
	})
}
