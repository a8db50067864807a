package dump

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

func TestDumpOutputFormats(t *testing.T) {
	env := fixture.NewDump(t)
	longName := strings.Repeat("ö", 60)
	names := []string{"Orders", "orders", "a.b", "a/b c+%41", "x.metadata", "oplog", "prelude", longName}
	for i, name := range names {
		env.InsertMany(name, fmt.Sprintf(`{"_id": %d, "user": {"id": 42}}`, i))
	}
	generator := oracle.NewGenerator(1)
	var randomDocuments []any
	for i := range 300 {
		randomDocuments = append(randomDocuments, generator.Document(oracle.EncodeValue(i)))
	}
	env.InsertMany("random", randomDocuments...)
	require.NoError(t, shop.Load(t.Context(), env.Collection("many"), 0, 5000))
	require.NoError(t, env.Database().CreateCollection(t.Context(), "empty"))
	env.CreateView("recent", "orders")
	env.CreateTimeSeries("readings")
	env.InsertMany("readings", `{"at": {"$date": "2026-01-01T00:00:00Z"}}`)

	for _, testCase := range []struct {
		name, path, format string
		args               []string
	}{
		{"directory", "plain", "bson", []string{"--out=plain"}},
		{"gzip directory", "zipped", "json", []string{"--out=zipped", "--gzip"}},
		{"archive", "backup", "bson", []string{"--archive=backup"}},
		{"gzip archive", "backup.bin", "bson", []string{"--archive=backup.bin", "--gzip"}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			env := env.ForSubtest(t)
			env.RunMongodump(testCase.args...)
			env.SwitchWarehouse(testCase.path)
			env.DumpInput["format"] = testCase.format
			logOutput := env.LoadDump(testCase.path)
			env.RequireTablesMatch(append(names, "random", "many", "empty")...)
			assert.Contains(t, logOutput, env.Namespace("recent")+" is not read: the collection is a view")
			assert.Contains(t, logOutput, env.Namespace("readings")+" is not read: the collection is a time series")
			schemaWarningCount := strings.Count(logOutput, "kept exactly") + strings.Count(logOutput, "Schema drift")
			assert.Equal(t, 2, strings.Count(logOutput, "level=warn")-schemaWarningCount, logOutput)
			assert.Zero(t, env.CountRows("readings")+env.CountRows("system.buckets.readings"))
		})
	}

	env.SwitchWarehouse("selected")
	env.DumpInput["include_collections"] = []string{env.Namespace("?rders"), env.Namespace("odrers")}
	env.DumpInput["exclude_collections"] = []string{env.Namespace("O*")}
	assert.Contains(t, env.LoadDump("plain/*/*"), "Nothing is loaded for "+env.Namespace("odrers"))
	assert.Equal(t, []int{2, 0, 0}, []int{env.CountRows("orders"), env.CountRows("Orders"), env.CountRows("many")})
	env.DumpInput["include_collections"] = []string{"other.*"}
	env.StartDumpLoad("backup").RequireFailure("input_failed", "the selection excludes", env.Namespace("many"))
}

func TestDumpOplogIsSkipped(t *testing.T) {
	t.Parallel()
	// mongodump --oplog dumps the entire server, and fails if another test concurrently renames a collection.
	env := &fixture.DumpEnvironment{
		Environment: fixture.NewOnServer(t, fixture.StartReplicaSet(t, "oplog")),
		DumpInput:   object{},
	}
	env.InsertMany("orders", `{"_id": 1}`)
	for path, args := range map[string][]string{
		"directory": {"--out=directory", "--gzip"},
		"archive":   {"--archive=archive"},
	} {
		t.Run(path, func(t *testing.T) {
			env := env.ForSubtest(t)
			env.RunProgram("mongodump", append(args, "--oplog", "--host", env.Server.Host)...)
			env.SwitchWarehouse(path)
			assert.Regexp(t, "The oplog in "+path+".* is not read", env.LoadDump(path))
			env.RequireTablesMatch("orders")
			tableCount := env.QueryValues(`SELECT count(*) FROM (SHOW ALL TABLES)`)
			assert.Equal(t, "2", tableCount, "system databases are excluded")
		})
	}
}

func TestDumpRefresh(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertSequence("c", 0, 10)
	env.InsertMany("dropped", `{"_id": 1}`)
	env.RunMongodump("--out=monday")
	env.DropCollection("dropped")
	mondayDocuments := env.FindDocuments("c")
	env.DeleteMany("c", `{"_id": {"$gte": 7}}`)
	env.UpdateMany("c", `{"_id": 1}`, `{"$set": {"n": -1}}`)
	env.RunMongodump("--out=tuesday")
	env.RunMongodump("--archive=tuesday.gz", "--gzip")

	env.LoadDump("monday")
	env.RunProgram("cp", "-R", "monday", "copy")
	env.LoadDump("copy")
	require.NoError(t, env.CompareTable("c", mondayDocuments))
	assert.Equal(t, 11, env.CountRows("c"), "a copy of the same dump adds no rows")

	assert.Contains(t, env.LoadDump("tuesday"), env.Namespace("dropped")+" was in the last dump")
	exportFile := env.Namespace("dropped") + ".json"
	env.StartDumpLoad("tuesday.gz", env.WriteFile(exportFile, "")).RequireFailure("input_failed", "allow_shrink")
	env.LoadDump("tuesday.gz", env.WriteFile(exportFile, "[]"))
	env.RequireTablesMatch("c", "dropped")
	assert.Equal(t, 11+8, env.CountRows("c"), "an archive of the same documents adds no rows")

	env.StartDumpLoad("monday").RequireFailure("input_failed", "is older than", "touch")
	env.StartDumpLoad("monday", "tuesday").RequireFailure("both monday/", "one dump at a time")
	assert.Equal(t, 11+8, env.CountRows("c"))

	// A recent copy of an old dump is indistinguishable from a new dump of a collection that was reverted.
	env.RunProgram("cp", "-R", "monday", "wednesday")
	assert.Contains(t, env.LoadDump("wednesday"), "reverts to the content of an earlier dump")
	require.NoError(t, env.CompareTable("c", mondayDocuments))

	env.DumpInput["exclude_fields"] = []string{"n"}
	env.LoadDump("wednesday")
	assert.Equal(t, "10,0", env.QueryValues("SELECT count(*), count(n) FROM "+env.ViewName("c")))

	const filterMapping = "root = if this._id > 3 { deleted() } else { this }"
	env.Overrides["pipeline"] = object{"processors": []object{{"kyma_map": object{"mapping": filterMapping}}}}
	env.LoadDump("wednesday")
	rowCount := env.QueryValues("SELECT count(*) FROM " + env.ViewName("c"))
	assert.Equal(t, "4", rowCount, "a changed mapping applies to an unchanged dump")
}

func TestDumpBackfillMergesWithChangeStream(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"dump first", "stream first"} {
		t.Run(order, func(t *testing.T) {
			env := fixture.NewDump(t)
			env.InsertSequence("c", 0, 10)
			env.UpdateMany("c", `{"_id": 0}`, `{"$set": {"n": -1}}`)
			position := env.GetCurrentPosition()
			applyWrites := func(firstID int) {
				env.UpdateMany("c", fmt.Sprintf(`{"_id": %d}`, firstID), `{"$inc": {"n": 100}}`)
				env.DeleteMany("c", fmt.Sprintf(`{"_id": %d}`, firstID+1))
				env.InsertSequence("c", 10+firstID, 1)
			}
			applyWrites(1)
			env.RunMongodump()
			applyWrites(3)
			env.DeleteMany("c", `{"_id": 11}`)
			// The copied files are newer than every write, so only as_of orders the changes after the dump's rows.
			env.RunProgram("cp", "-R", "dump", "copy")
			env.DumpInput["as_of"] = position
			env.Input["start_at"] = position
			env.Input["snapshot"] = "never"
			if order == "stream first" {
				env.RunUntilCaughtUp()
			}
			env.LoadDump("copy")
			env.RunUntilCaughtUp()
			env.LoadDump("dump")
			env.RequireTablesMatch("c")
			env.RequireViewMatches("c")
			assert.Equal(t, 10+1+7, env.CountRows("c"), "dump rows, a truncate record and the later writes")
		})
	}
}

func TestKilledDumpLoadWritesEachDocumentOnce(t *testing.T) {
	env := fixture.NewDump(t)
	const documentCount = 20_000
	env.InsertSequence("c", 0, documentCount)
	env.RunMongodump("--out=first")
	env.DumpInput["max_in_flight_bytes"] = "1KiB"
	blockingProcessor := fixture.NewSleepProcessor(`counter() > 2`, "1h")
	env.Overrides["pipeline"] = object{
		"threads": 1, "processors": []any{blockingProcessor, object{"kyma_flatten": object{}}},
	}
	pipeline := env.StartDumpLoad("first")
	env.WaitForMinRowCount(pipeline, "c", 1)
	pipeline.Kill()
	require.Less(t, env.CountRows("c"), documentCount)

	delete(env.Overrides, "pipeline")
	env.RunProgram("cp", "-R", "first", "second")
	env.LoadDump("second")
	env.RequireTablesMatch("c")
	assert.Equal(t, documentCount+1, env.CountRows("c"))
}

func TestCorruptDumpLeavesTablesUnchanged(t *testing.T) {
	env := fixture.NewDump(t)
	env.InsertMany("a", `{"_id": 0}`)
	env.InsertSequence("c", 0, 10)
	env.RunMongodump("--out=valid")
	env.LoadDump("valid")
	expectedDocuments := env.FindDocuments("c")

	env.InsertMany("a", `{"_id": 1}`)
	env.InsertSequence("c", 10, 10_000)
	env.RunMongodump("--out=plain")
	env.RunMongodump("--out=zipped", "--gzip")
	env.RunMongodump("--archive=archive")
	exportFile := env.Namespace("c") + ".json"
	env.RunMongoexport(exportFile)
	const documentSize = 21 // This is the size of each document of c, in bytes.
	const corruptOffset = 9000 * documentSize
	truncateBytes := func(content []byte) []byte { return content[:len(content)-10] }
	bsonFile := "plain/" + env.DatabaseName + "/c.bson"
	metadataFile := "plain/" + env.DatabaseName + "/c.metadata.json"
	gzipFile := "zipped/" + env.DatabaseName + "/c.bson.gz"
	truncatedError := fmt.Sprintf("at byte %d: the file is truncated", 10_009*documentSize)
	malformedError := fmt.Sprintf("at byte %d: malformed BSON", corruptOffset)
	lengthError := malformedError + ": a document's length prefix is 2147483647 bytes"
	for _, testCase := range []struct {
		name, fileName, expected string
		corrupt                  func([]byte) []byte
	}{
		{"truncated BSON", bsonFile, truncatedError, truncateBytes},
		{"invalid length prefix", bsonFile, lengthError, func(content []byte) []byte {
			copy(content[corruptOffset:], "\xff\xff\xff\x7f")
			return content
		}},
		{"invalid element type", bsonFile, malformedError, func(content []byte) []byte {
			content[corruptOffset+13] = 0x63
			return content
		}},
		{"truncated metadata", metadataFile, "metadata is corrupt", truncateBytes},
		{"truncated gzip", gzipFile, "of the decompressed content: the file is truncated", truncateBytes},
		{"gzip checksum mismatch", gzipFile, "invalid checksum", func(content []byte) []byte {
			content[len(content)-5]++
			return content
		}},
		{"empty gzip", gzipFile, "at byte 0", func([]byte) []byte { return nil }},
		{"truncated archive", "archive", "the file is truncated", truncateBytes},
		{"archive checksum mismatch", "archive", "do not match their checksum", func(content []byte) []byte {
			return bytes.Replace(content, []byte("\x10n\x00\x28\x23"), []byte("\x10n\x00\x29\x23"), 1)
		}},
		{"truncated export", exportFile, "line 10010", truncateBytes},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			env := env.ForSubtest(t)
			originalContent, err := os.ReadFile(env.JoinPath(testCase.fileName))
			require.NoError(t, err)
			defer env.WriteFile(testCase.fileName, string(originalContent))
			env.WriteFile(testCase.fileName, string(testCase.corrupt(bytes.Clone(originalContent))))
			dumpPath, _, _ := strings.Cut(testCase.fileName, "/")
			env.StartDumpLoad(dumpPath).RequireFailure("input_failed", testCase.fileName, testCase.expected)
		})
	}
	require.NoError(t, os.Remove(env.JoinPath(bsonFile)))
	env.StartDumpLoad("plain").RequireFailure("input_failed", "has no data file for "+env.Namespace("c"))
	env.StartDumpLoad("absent*").RequireFailure("input_failed", "absent*")

	require.NoError(t, env.CompareTable("c", expectedDocuments))
	assert.Equal(t, []int{2, 11}, []int{env.CountRows("a"), env.CountRows("c")})
}

func TestExportFormatsProduceIdenticalTables(t *testing.T) {
	env := fixture.NewDump(t)
	require.NoError(t, shop.Load(t.Context(), env.Collection("c"), 0, 600))
	env.InsertMany("c", `{"_id": {"k": "größe\n]}\""}, "nan": {"$numberDouble": "NaN"}, "integral": 1.0, "huge": 1e300,
		"long": {"$numberLong": "9007199254740993"}, "old": {"$date": {"$numberLong": "-99999999999999"}},
		"exact": {"$numberDecimal": "1E+400"}, "bytes": {"$binary": {"base64": "AQI=", "subType": "00"}},
		"re": {"$regularExpression": {"pattern": "^a", "options": "i"}}, "ts": {"$timestamp": {"t": 1, "i": 2}},
		"emptyArray": [], "emptyObject": {}}`)
	env.Extent["table"] = env.Namespace("c")
	// Every export contains the same documents, so only the first load adds rows.
	for i, args := range [][]string{{}, {"--jsonArray"}, {"--pretty"}, {"--pretty", "--jsonArray"}} {
		t.Run(fmt.Sprint("flags ", args), func(t *testing.T) {
			env := env.ForSubtest(t)
			exportFile := fmt.Sprint("export", i)
			env.RunMongoexport(exportFile, args...)
			env.LoadDump(exportFile)
			env.RequireTablesMatch("c")
			assert.Equal(t, 602, env.CountRows("c"))
		})
	}
	env.RunMongoexport("canonical.json", "--jsonFormat=canonical")
	env.SwitchWarehouse("canonical")
	env.LoadDump("canonical.json")
	env.RequireTablesMatch("c")

	env.RunMongoexport("table.csv", "--type=csv", "--fields=_id")
	env.StartDumpLoad("table.csv").RequireFailure("input_failed", "table.csv, line 1", "expected an object")
}

func TestShippedDumpPipeline(t *testing.T) {
	env := fixture.NewDump(t)
	env.Variables = []string{"DUMP=resources/orders.jsonl"}
	env.StartInRepository("run", "config/dump.yaml").RequireSuccess()
	sampleContent, err := os.ReadFile(fixture.GetRepositoryPath("resources/orders.jsonl"))
	require.NoError(t, err)
	lineCount := strings.Count(string(sampleContent), "\n")
	assert.Equal(t, fmt.Sprint(lineCount), env.QueryValues("SELECT count(*) FROM files.orders"))
}
