// Command bench compares the speed of kyma-connect with other programs, on one temporary server.
// Run it with make bench or make bench-peers. docs/benchmarks.md describes the method.
//
// To load a shape into a server of your own:
//
//	go run ./tests/bench -megabytes 500 load SHAPE mongodb://localhost:27017 DATABASE
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kyma-connect/kyma-connect/tests/internal/mongod"
)

var (
	largeDocumentCount = flag.Int("documents", 2_000_000, "orders in the large collection")
	eventCount         = flag.Int("events", 300_000, "events in each backlog")
	defaultRunCount    = flag.Int("runs", 3, "runs of each case; the median is shown")
	baselinePath       = flag.String("baseline", "",
		"another kyma-connect binary, which the sections cdc, verify and current-limit time beside this one")
	sectionNames = flag.String("only", "",
		"comma-separated sections to run; the default is all except those of make bench-peers")
)

const replicaSetName = "bench"

type section struct {
	name string
	run  func(*bench) error
}

// Each section is independent of the others.
var (
	defaultSections = []section{
		{"cdc", (*bench).benchmarkCDC},
		{"dump", (*bench).benchmarkDumps},
		{"live", (*bench).benchmarkLive},
		{"verify", (*bench).benchmarkVerify},
		{"shapes", (*bench).benchmarkTransformations},
		{"arrays", (*bench).benchmarkArrays},
		{"read", (*bench).benchmarkQueries},
		{"kafka", (*bench).benchmarkKafka},
		{"maintenance", (*bench).benchmarkMaintenance},
		{"idle", (*bench).benchmarkIdle},
		{"latency", (*bench).benchmarkLatency},
		{"random-ids", (*bench).benchmarkRandomIDs},
		{"secondary", (*bench).benchmarkLaggingSecondary},
		{"remote", (*bench).benchmarkRemoteServer},
		{"tenants", (*bench).benchmarkTenants},
		{"current-snapshots", (*bench).benchmarkCurrentSnapshots},
		{"current-backlogs", (*bench).benchmarkCurrentBacklogs},
		{"current-aggregate", (*bench).benchmarkCurrentAggregate},
		{"current-limit", (*bench).benchmarkCurrentLimit},
		{"current-freshness", (*bench).benchmarkCurrentFreshness},
		{"current-memory", (*bench).benchmarkCurrentMemory},
		{"partitions", (*bench).benchmarkPartitions},
		{"as-of", (*bench).benchmarkAsOf},
		{"reset", (*bench).benchmarkReset},
		{"formats", (*bench).benchmarkFormats},
		{"repair", (*bench).benchmarkRepair},
		{"erase", (*bench).benchmarkErase},
		{"backup", (*bench).benchmarkBackup},
		{"drop", (*bench).benchmarkDrop},
		{"collections", (*bench).benchmarkCollections},
		{"low-rate", (*bench).benchmarkLowRate},
	}
	peerSections = []section{
		{"snapshots", (*bench).benchmarkSnapshots},
		{"backlogs", (*bench).benchmarkBacklogs},
	}
)

func main() {
	flag.Parse()
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if flag.NArg() > 0 {
		err = runLoadCommand(ctx, flag.Args())
	} else {
		err = runSections(ctx)
	}
	cancel()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	ctx    context.Context
	server *mongod.Server
	// tempDirectory is deleted after each section.
	tempDirectory string
	// orderCounts maps each database to its number of orders.
	orderCounts map[string]int
}

// validateFlags checks that each count is positive, and that each duration is at least a second.
func validateFlags() (err error) {
	flag.VisitAll(func(option *flag.Flag) {
		switch value := option.Value.(flag.Getter).Get().(type) {
		case int:
			minValue := 1
			if strings.HasSuffix(option.Name, "documents") {
				minValue = 10 // Several sections use a tenth of the documents.
			}
			if value < minValue {
				err = errors.Join(err, fmt.Errorf("-%s is %d: expected at least %d", option.Name, value, minValue))
			}
		case time.Duration:
			if value < time.Second {
				err = errors.Join(err, fmt.Errorf("-%s is %s: expected at least 1s", option.Name, value))
			}
		}
	})
	return err
}

func runSections(ctx context.Context) (err error) {
	if err := validateFlags(); err != nil {
		return err
	}
	sections := defaultSections
	if *sectionNames != "" {
		getName := func(candidate section) string { return candidate.name }
		if sections, err = selectByName(*sectionNames, slices.Concat(defaultSections, peerSections),
			getName); err != nil {
			return err
		}
	}
	suite := &bench{ctx: ctx, orderCounts: map[string]int{}}
	if err := suite.buildTools(); err != nil {
		return err
	}
	if suite.server, err = mongod.StartReplicaSet(replicaSetName, "--oplogSize", "4096"); err != nil {
		return err
	}
	defer suite.server.Stop()
	for _, selected := range sections {
		if err := suite.runInTempDirectory(selected.run); err != nil {
			return fmt.Errorf("%s: %w", selected.name, err)
		}
	}
	return nil
}

func (b bench) runInTempDirectory(job func(*bench) error) (err error) {
	if b.tempDirectory, err = os.MkdirTemp("", "kyma-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.tempDirectory)
	return job(&b)
}

// getTempPath returns the path in tempDirectory whose base name is the concatenation of parts.
func (b *bench) getTempPath(parts ...any) string {
	return filepath.Join(b.tempDirectory, fmt.Sprint(parts...))
}

// selectByName returns the items that the comma-separated list names, in the order of list.
func selectByName[T any](list string, items []T, getName func(T) string) (selected []T, _ error) {
	var names []string
	for _, item := range items {
		names = append(names, getName(item))
	}
	for requestedName := range strings.SplitSeq(list, ",") {
		i := slices.Index(names, requestedName)
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", requestedName, strings.Join(names, ", "))
		}
		selected = append(selected, items[i])
	}
	return selected, nil
}
