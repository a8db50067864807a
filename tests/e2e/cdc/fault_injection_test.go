package cdc

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

var firstSeed = flag.Uint64("seed", 0, "the seed of the first fault injection trial")

// killsPerTrial limits the size of a table's history, which the oracle reads into memory.
const killsPerTrial = 25

func TestRandomFaultInjection(t *testing.T) {
	t.Parallel()
	runFaultInjection(t, max(*firstSeed, 1), 20)
}

// runFaultInjection kills a pipeline killCount times, in trials with consecutive seeds, and returns the counts of
// writes and faults. A seed determines the writes, the configs and the fault types. The point at which each kill
// interrupts the pipeline also depends on scheduling.
func runFaultInjection(t *testing.T, seed uint64, killCount int) map[string]int {
	replicaSet := fixture.StartThreeMemberSet(t, "faults")
	counters := map[string]int{}
	for remainingKills := killCount; remainingKills > 0 && !t.Failed(); remainingKills -= killsPerTrial {
		isPassed := t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			trial := &faultTrial{
				Environment: fixture.NewOnServer(t, replicaSet),
				Rand:        rand.New(rand.NewPCG(seed, 1)),
				counters:    counters,
			}
			trial.runTrial(seed, min(remainingKills, killsPerTrial))
		})
		if !isPassed {
			t.Logf("To reproduce: go test ./tests/e2e/cdc -tags soak -run FaultInjectionSoak -seed %d", seed)
		}
		seed++
	}
	t.Log(counters)
	return counters
}

// faultTrial is a sequence of pipeline runs on one database, each with a random config and ended by SIGKILL.
type faultTrial struct {
	*fixture.Environment
	*rand.Rand
	counters map[string]int
}

func pickRandom[T any](trial *faultTrial, options ...T) T { return options[trial.IntN(len(options))] }

func (f *faultTrial) runTrial(seed uint64, killCount int) {
	f.Input["exclude_collections"] = []string{f.Namespace("outside"), f.Namespace("bulk")}
	for _, name := range []string{"a", "outside"} {
		f.InsertSequence(name, workloadKeyCount, bulkDocumentCount)
	}
	for _, name := range replicatedCollections[1:] {
		f.InsertMany(name, `{"_id": "first"}`)
	}
	f.Extent["iceberg_version"] = 2 + seed%2
	var checkers []*oracle.CommitChecker
	for _, name := range replicatedCollections {
		checker := oracle.NewCommitChecker(f.GetTableName(name))
		checker.ChecksExpiredSnapshots = true // One run can make more commits than a table retains.
		checkers = append(checkers, checker)
	}
	stopWrites := startRandomWrites(f.Environment, seed)
	for range killCount {
		f.randomizeConfig()
		f.runAndKill()
		f.checkCurrentCommits(checkers)
	}
	for kind, count := range stopWrites() {
		f.counters[kind] += count
	}
	// A collection that was dropped before its first commit has no table until it gets a document.
	for _, name := range mutatedCollections {
		f.InsertMany(name, `{"_id": "last"}`)
	}
	require.NoError(f.T, f.Server.WaitForReplication())
	f.Processors = nil
	f.RunUntilCaughtUp()

	// With this config, a blocked batch does not block later ones, and a transaction is one commit.
	f.ThreadCount = 4
	f.Input["max_in_flight_bytes"] = "128MiB"
	f.Extent["commit_interval"] = "200ms"
	f.killBeforeLateRow()
	f.writeLargeTransaction()
	require.NoError(f.T, f.Server.WaitForReplication())
	f.RunUntilCaughtUp()
	f.RequireTablesMatch(replicatedCollections...) // This also fails on a duplicate row.
	f.checkCurrentCommits(checkers)
	for i, name := range replicatedCollections {
		require.NoError(f.T, f.CompareCurrentTable(name, f.FindDocuments(name)), name)
		commits := checkers[i].Commits
		require.Len(f.T, commits, int(commits[len(commits)-1].Sequence), "a commit of %s expired unchecked", name)
		f.counters["current-state commits"] += len(commits)
	}
	f.StartVerify().RequireSuccess()
	require.NoError(f.T, f.Database().Drop(f.T.Context()))
}

// checkCurrentCommits compares each new commit of the current-state tables with the history at its watermark.
func (f *faultTrial) checkCurrentCommits(checkers []*oracle.CommitChecker) {
	startTime := time.Now()
	f.RequireNewCommitsMatch(checkers...)
	f.counters["ms of commit checks"] += int(time.Since(startTime).Milliseconds())
}

func (f *faultTrial) randomizeConfig() {
	f.Input["format"] = pickRandom(f, "bson", "bson", "json")
	f.Input["json_mode"] = pickRandom(f, "relaxed", "canonical")
	f.Input["max_in_flight_bytes"] = pickRandom(f, "16KiB", "1MiB", "128MiB", "128MiB")
	f.Extent["commit_interval"] = pickRandom(f, "5ms", "50ms", "200ms", "1s")
	f.ThreadCount = pickRandom(f, 1, 2, 4, 8)
	f.Processors = nil
	if f.IntN(2) == 0 {
		f.Processors = append(f.Processors, object{"split": object{"size": pickRandom(f, 1, 7, 500)}})
	}
	if f.IntN(2) == 0 { // Random delays reorder the batches.
		condition := fmt.Sprintf("batch_index() == 0 && random_int(seed: %d) %% 8 == 0", f.IntN(1000))
		f.Processors = append(f.Processors, fixture.NewSleepProcessor(condition, "40ms"))
	}
}

func (f *faultTrial) sleepRandomDuration(maxDuration time.Duration) {
	time.Sleep(time.Duration(f.Int64N(int64(maxDuration))))
}

func (f *faultTrial) runAndKill() {
	initialCheckpoint := f.ReadCheckpoint()
	startTime := time.Now()
	pipeline := f.StartPipeline()
	pipeline.WaitForLog("is now active")
	member := pickRandom(f, f.Server.Members...)
	switch f.IntN(8) {
	case 0:
		require.NoError(f.T, f.Server.ElectPrimary(member))
		f.counters["elections"]++
	case 1:
		for _, member := range f.Server.Members {
			require.NoError(f.T, member.SetFailPoint("failCommand", "alwaysOn", disconnectFailPoint))
		}
		f.sleepRandomDuration(100 * time.Millisecond)
		for _, member := range f.Server.Members {
			require.NoError(f.T, member.SetFailPoint("failCommand", "off", nil))
		}
		f.counters["disconnects"]++
	}
	waitForNewExtent := func() {
		pipeline.WaitUntil("an extent file from this run", func() (bool, any) {
			path := findNewestFile(f.ListExtentFiles(), startTime)
			return path != "", path
		})
	}
	switch f.IntN(6) {
	case 0: // Kill during a commit to a history.
		waitForNewExtent()
		f.pollForNewFile(f.ListExtentFiles)
	case 4: // Kill during a commit to a current-state table.
		waitForNewExtent()
		f.pollForNewFile(f.listCurrentTableFiles)
	case 1: // Kill after a checkpoint save.
		f.WaitForCheckpoint(pipeline, "the checkpoint to advance", func(checkpoint fixture.Checkpoint) bool {
			return checkpoint.Token > initialCheckpoint.Token
		})
		f.sleepRandomDuration(600 * time.Millisecond)
	case 2: // Kill after a commit.
		waitForNewExtent()
		f.sleepRandomDuration(400 * time.Millisecond)
	case 3: // Kill during the snapshot that a rename triggers.
		f.InsertSequence("bulk", workloadKeyCount, bulkDocumentCount)
		targetName := pickRandom(f, mutatedCollections...)
		f.RunAdminCommand(fmt.Sprintf(`{"renameCollection": "DB.bulk", "to": "DB.%s", "dropTarget": true}`, targetName))
		renameLSN := f.GetLatestWriteLSN()
		f.WaitForCheckpoint(pipeline, "a checkpoint after the rename", func(checkpoint fixture.Checkpoint) bool {
			return checkpoint.IsSnapshotting() || checkpoint.Token > renameLSN
		})
		f.sleepRandomDuration(100 * time.Millisecond)
	default:
		f.sleepRandomDuration(300 * time.Millisecond)
	}
	pipeline.Kill()
	require.Equal(f.T, -1, pipeline.WaitForExit(), "the pipeline exited before SIGKILL")
	finalCheckpoint := f.ReadCheckpoint()
	require.GreaterOrEqual(f.T, finalCheckpoint.Token, initialCheckpoint.Token, "the checkpoint token decreased")
	f.counters["kills"]++
	f.countKillPhase(finalCheckpoint, startTime)
	cpuTime := pipeline.Cmd.ProcessState.UserTime() + pipeline.Cmd.ProcessState.SystemTime()
	f.counters["ms of pipeline CPU"] += int(cpuTime.Milliseconds())
}

// listCurrentTableFiles returns the data files and the delete files of the current-state tables.
func (f *faultTrial) listCurrentTableFiles() []string {
	return f.GlobWarehouse(f.DatabaseName, "current.*", "data", "*")
}

// pollForNewFile returns a few milliseconds after the pipeline has written one of listFiles, or after one second.
func (f *faultTrial) pollForNewFile(listFiles func() []string) {
	startTime := time.Now()
	for findNewestFile(listFiles(), startTime) == "" && time.Since(startTime) < time.Second {
		time.Sleep(2 * time.Millisecond)
	}
	f.sleepRandomDuration(3 * time.Millisecond)
}

// findNewestFile returns the most recently modified of paths, or "" if none was modified after minTime.
func findNewestFile(paths []string, minTime time.Time) (newestPath string) {
	for _, path := range paths {
		// Stat fails if the pipeline has deleted the file since the listing.
		if info, err := os.Stat(path); err == nil && info.ModTime().After(minTime) {
			newestPath = path
			minTime = info.ModTime()
		}
	}
	return newestPath
}

// countKillPhase infers from the checkpoint and the extent files which phase a kill interrupted. A commit is part of
// the snapshot or of the stream, so a kill during a commit increments two counters.
func (f *faultTrial) countKillPhase(checkpoint fixture.Checkpoint, startTime time.Time) {
	newestPath := findNewestFile(f.ListExtentFiles(), startTime)
	phase := "stream"
	if checkpoint.IsSnapshotting() {
		phase = "snapshot"
	} else if newestPath == "" {
		phase = "start"
	}
	f.counters["kills in "+phase]++
	if newestPath != "" && !f.isExtentCommitted(newestPath) {
		f.counters["kills in commit"]++
	}
	if path := findNewestFile(f.listCurrentTableFiles(), startTime); path != "" && !isCurrentFileCommitted(path) {
		f.counters["kills in current-state commit"]++
	}
}

// isCurrentFileCommitted reports whether path is older than its table's version hint, which a commit writes last.
func isCurrentFileCommitted(path string) bool {
	hintPath := filepath.Join(filepath.Dir(filepath.Dir(path)), "metadata", warehouse.VersionHintFile)
	return findNewestFile([]string{hintPath, path}, time.Time{}) == hintPath
}

func (f *faultTrial) isExtentCommitted(path string) bool {
	store, err := warehouse.Open(f.Warehouse)
	require.NoError(f.T, err)
	defer store.Close()
	tableDirectory := filepath.Dir(filepath.Dir(path))
	tableName := warehouse.TableName{Schema: f.DatabaseName, Table: filepath.Base(tableDirectory)}
	table, err := store.LoadTable(f.T.Context(), tableName)
	require.NoError(f.T, err)
	extents, err := table.ListExtents()
	require.NoError(f.T, err)
	return slices.ContainsFunc(extents, func(extent warehouse.Extent) bool {
		return strings.HasSuffix(extent.Location, filepath.Base(path))
	})
}
