package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/parquet/file"
)

var (
	peerNames    = flag.String("peers", "rivet,pymongoarrow,debezium", "comma-separated peers to time, or none")
	peerRunCount = flag.Int("peer-runs", 3, "runs of each peer, and of the updateLookup cursor beside them")
	peerTimeout  = flag.Duration("peer-timeout", 2*time.Minute, "how long a peer's run may take")

	errNotInstalled = errors.New("not installed")
	cpuCount        = runtime.NumCPU()
)

// peer is another replicator, which resources/scripts/with-peers installs.
type peer struct {
	name       string
	newCommand func(*bench, peer, peerWorkload) *exec.Cmd
	// workerCounts are the degrees of parallelism to try on a snapshot. The fastest result is reported.
	workerCounts      []int
	supportsStreaming bool
	// usesCheckpoint is true if the peer resumes the stream from the checkpoint of its last run.
	usesCheckpoint bool
	// writesParquet is true if the peer writes Parquet files. Any other peer checks its own row count.
	writesParquet bool
}

var peers = []peer{
	{
		name: "rivet", newCommand: (*bench).newRivetCommand, workerCounts: []int{1, 2 * cpuCount},
		supportsStreaming: true, usesCheckpoint: true,
		writesParquet: true,
	},
	{
		name: "PyMongoArrow", newCommand: (*bench).newPyMongoArrowCommand, workerCounts: []int{1, cpuCount},
		writesParquet: true,
	},
	{name: "Debezium", newCommand: (*bench).newDebeziumCommand, workerCounts: []int{cpuCount}, supportsStreaming: true},
}

// workload describes the data that a peer must read.
type peerWorkload struct {
	database    string
	collections []string
	// op is empty for a snapshot. For a backlog it is insert or update, and the stream starts at startPosition.
	op            string
	startPosition streamPosition
	// previousRowCount is the number of rows that earlier backlogs left in directory.
	rowCount, previousRowCount int
	documentBytes              int
	workerCount                int
	directory                  string
}

func (p peer) getID() string { return strings.ToLower(p.name) }

func (p peer) getInstallPath(name string) string {
	return filepath.Join(os.Getenv("PEERS"), p.getID(), name)
}

func (p peer) isInstalled() bool {
	_, err := os.Stat(p.getInstallPath("installed"))
	return err == nil
}

func selectPeers() ([]peer, error) {
	if *peerNames == "none" {
		return nil, nil
	}
	return selectByName(*peerNames, peers, peer.getID)
}

// listPeerPrograms returns a program for each of the peer's worker counts, or none if the peer is not installed.
func (b *bench) listPeerPrograms(peerTool peer, workload peerWorkload) (programs []program) {
	if !peerTool.isInstalled() {
		return nil
	}
	if workload.op != "" {
		peerTool.workerCounts = []int{1}
	}
	for _, workerCount := range slices.Compact(peerTool.workerCounts) {
		getRunWorkload := func(runIndex int) peerWorkload {
			runWorkload := workload
			runWorkload.workerCount = workerCount
			runWorkload.directory = b.getTempPath(peerTool.getID(), "-", workerCount, "-", runIndex)
			return runWorkload
		}
		peerProgram := program{
			name: peerTool.name, runCount: *peerRunCount, timeout: *peerTimeout,
			newCommand: func(runIndex int) *exec.Cmd {
				return peerTool.newCommand(b, peerTool, getRunWorkload(runIndex))
			},
		}
		if peerTool.writesParquet {
			peerProgram.afterRun = func(runIndex int) error {
				rowCount, err := sumFiles(getRunWorkload(runIndex).directory, ".parquet", countRows)
				return errors.Join(err, checkRowCount(int(rowCount), workload.previousRowCount+workload.rowCount))
			}
		}
		programs = append(programs, peerProgram)
	}
	return programs
}

// findFastestResult returns the peer's fastest successful result, or a failed one if none succeeded.
func findFastestResult(peerTool peer, results []result) result {
	fastest := result{name: peerTool.name, err: errNotInstalled}
	for _, runResult := range results {
		if runResult.name == peerTool.name &&
			(fastest.err != nil || (runResult.err == nil && runResult.wallTime < fastest.wallTime)) {
			fastest = runResult
		}
	}
	return fastest
}

// parseRateAfterStartup returns the rate that a peer printed, which excludes its startup, or 0 if it printed none.
func (r result) parseRateAfterStartup() (rate float64) {
	_, rateText, _ := strings.Cut(r.stdout, "per second once started:")
	_, _ = fmt.Sscan(rateText, &rate)
	return rate
}

func countRows(input *os.File) (int64, error) {
	reader, err := file.NewParquetReader(input)
	if err != nil {
		return 0, err
	}
	return reader.NumRows(), nil
}

func (b *bench) newPyMongoArrowCommand(peerTool peer, workload peerWorkload) *exec.Cmd {
	return b.newCommand(peerTool.getInstallPath("bin/python"), "tests/peers/to_parquet.py",
		b.server.URL(workload.database), workload.directory,
		strconv.Itoa(workload.workerCount))
}

func (b *bench) newDebeziumCommand(peerTool peer, workload peerWorkload) *exec.Cmd {
	startProperties := []string{"snapshot.mode=initial"}
	if workload.op != "" {
		clusterTime := workload.startPosition.nextClusterTime
		startTime := int64(clusterTime.T)<<32 | int64(clusterTime.I)
		startProperties = []string{"snapshot.mode=no_data", fmt.Sprint("capture.start.op.time=", startTime)}
	}
	op := cmp.Or(map[string]string{"insert": "c", "update": "u"}[workload.op], "r")
	return b.newCommand("java", append([]string{
		"-XX:+UseParallelGC", "-Xms2g", "-Xmx4g", "-classpath",
		peerTool.getInstallPath("") + ":" + peerTool.getInstallPath("*"), "Drain", op,
		strconv.Itoa(workload.rowCount),
		"mongodb.connection.string=" + b.server.URL("") + "?replicaSet=" + replicaSetName,
		"capture.target=" + workload.database, "database.include.list=" + workload.database,
		fmt.Sprint("snapshot.max.threads=", workload.workerCount),
	}, startProperties...)...)
}
