package dump

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// runFailingMongodump dumps collection c with a query that fails on the server after the first 101 documents.
func runFailingMongodump(env *fixture.DumpEnvironment, args ...string) {
	env.T.Helper()
	const query = `{"$expr": {"$gt": [{"$divide": [1, {"$subtract": ["$_id", 140]}]}, -5]}}`
	cmd := exec.Command("mongodump", append(args, "--uri", env.URL(), "-c", "c", "--query", query)...)
	cmd.Dir = env.Directory
	output, err := cmd.CombinedOutput()
	require.Error(env.T, err)
	require.Contains(env.T, string(output), "error reading collection")
}

func TestDumpWithStalePreludeIsRejected(t *testing.T) {
	t.Parallel()
	for name, args := range map[string][]string{"plain": {}, "gzip": {"--gzip"}} {
		t.Run(name, func(t *testing.T) {
			env := fixture.NewDump(t)
			// The failed dump has over half of the documents, so the shrink check does not apply.
			env.InsertSequence("c", 0, 150)
			env.RunMongodump(args...)
			env.LoadDump("dump")
			runFailingMongodump(env, args...)
			env.StartDumpLoad("dump").RequireFailure("input_failed", "mongo_dump", "incomplete", "prelude.json")
			env.RequireTablesMatch("c")

			env.DeleteMany("c", `{"_id": {"$lt": 10}}`)
			env.RunMongodump(args...)
			// Copy the files in mongodump's order, but with the prelude first.
			require.NoError(t, os.MkdirAll(env.JoinPath("copy", env.DatabaseName), 0o700))
			script := fmt.Sprintf("cd dump/%s && cp prelude.* c.meta* c.bson* ../../copy/%[1]s", env.DatabaseName)
			env.RunProgram("sh", "-c", script)
			env.LoadDump("copy")
			env.RequireTablesMatch("c")
		})
	}
}

func TestTruncatedFileDoesNotShrinkTable(t *testing.T) {
	t.Parallel()
	for _, inputName := range []string{"mongo_dump", "mongo_cdc"} {
		t.Run(inputName, func(t *testing.T) {
			env := fixture.NewDump(t)
			env.InsertMany("a", `{"_id": 0}`)
			env.InsertSequence("c", 0, 100)
			if inputName == "mongo_cdc" {
				env.RunUntilCaughtUp()
				// Without as_of, the dump's LSN could be in the same second as the snapshot's LSN, and be lower.
				env.InsertMany("a", `{"_id": "later"}`)
				env.InsertMany("a", `{"_id": "latest"}`)
				env.DumpInput["as_of"] = env.GetCurrentPosition()
			} else {
				env.RunMongodump("--out=first")
				env.LoadDump("first")
			}
			expectedRowCounts := []int{env.CountRows("a"), env.CountRows("c")}
			env.InsertMany("a", `{"_id": 1}`)
			env.RunMongodump()
			exportFile := env.DatabaseName + ".c.json"
			env.RunMongoexport(exportFile)
			lines, err := os.ReadFile(env.JoinPath(exportFile))
			require.NoError(t, err)
			env.WriteFile(exportFile, strings.Join(strings.SplitAfter(string(lines), "\n")[:49], ""))
			env.StartDumpLoad(exportFile).
				RequireFailure("input_failed", "51 of the 100 documents", "mongo_dump.allow_shrink: true")

			const documentSize = 21
			for _, count := range []int64{49, 0} {
				require.NoError(t, os.Truncate(env.JoinPath("dump", env.DatabaseName, "c.bson"), count*documentSize))
				env.StartDumpLoad("dump").RequireFailure("input_failed", "c.bson", "mongo_dump.allow_shrink: true")
			}
			assert.Equal(t, expectedRowCounts, []int{env.CountRows("a"), env.CountRows("c")})
			env.RequireTablesMatch("c")

			env.DumpInput["allow_shrink"] = true
			env.LoadDump("dump")
			require.NoError(t, env.CompareTable("c", nil))
		})
	}
}

func TestShrinkCheckResolvesTableName(t *testing.T) {
	t.Parallel()
	for name, table := range map[string]string{
		"fixed":        "all.documents",
		"by name":      `copy.${! @collection }`,
		"by operation": `copy.${! if @kyma_op == "" { "none" } else { "some" } }`,
	} {
		t.Run(name, func(t *testing.T) {
			env := fixture.NewDump(t)
			env.DumpInput["format"] = "json"
			env.Extent["table"] = table
			otherFile := env.WriteFile("shop.other.json", `{"_id": 1} {"_id": 2} {"_id": 3} {"_id": 4} {"_id": 5}`)
			env.LoadDump(otherFile, env.WriteFile("shop.c.json", `{"_id": 1} {"_id": 2} {"_id": 3}`))
			env.DumpInput["checkpoint_key"] = "no record"
			truncatedFile := env.WriteFile("shop.c.json", `{"_id": 1}`)
			env.StartDumpLoad(truncatedFile).RequireFailure("2 of the 3 documents of shop.c")
			env.LoadDump(env.WriteFile("shop.c.json", `{"_id": 1} {"_id": 2}`))
		})
	}
}

func TestDumpRejectsMaskOfMisspelledCollection(t *testing.T) {
	env := fixture.NewDump(t)
	mask := object{"collections": []string{env.Namespace("user")}, "mapping": `root = this.without("pin")`}
	env.Overrides["pipeline"] = object{"processors": []object{{"kyma_map": mask}}}
	exportPath := env.WriteFile(env.Namespace("users")+".json", `{"_id": 1, "pin": 1234}`)
	env.StartDumpLoad(exportPath).RequireFailure("bad_config", env.Namespace("users"))
	assert.Zero(t, env.CountRows("users"))
}
