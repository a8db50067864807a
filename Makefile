VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# Each of these finds a program on PATH, or installs it from conda-forge.
WITH_MONGOD = resources/scripts/with-tool mongod mongodb=8.0
WITH_MONGODUMP = resources/scripts/with-tool mongodump mongo-tools
WITH_SEAWEEDFS = resources/scripts/with-tool weed seaweedfs
WITH_POSTGRES = resources/scripts/with-tool pg_ctl postgresql
WITH_PYTHON = resources/scripts/with-python
WITH_SERVERS = $(WITH_MONGOD) $(WITH_MONGODUMP) $(WITH_SEAWEEDFS) $(WITH_POSTGRES) $(WITH_PYTHON)
# GOGC trades memory for less time in the garbage collector.
GOLANGCI_LINT = GOGC=200 go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0
FUZZTIME ?= 30s
# The GCS client uses HTTP, so this tag omits its optional gRPC modules, which are a tenth of the source to compile.
BUILD_TAGS = disable_grpc_modules
# Every binary here is linked without debug information, and generating it takes a fifth of the compiler's time.
# All targets and the test fixture share these flags, and therefore the build cache.
export GOFLAGS := $(shell go env GOFLAGS) -gcflags=all=-dwarf=false -tags=$(BUILD_TAGS)
# make lint runs go vet, which would otherwise analyze every dependency again for each set of build flags.
GO_TEST = go test -vet=off
UNIT_PACKAGES = . ./cache/... ./input/... ./internal/... ./metrics/... ./output/... ./processor/...
COVER_DIRECTORY = $(CURDIR)/bin/cover
# The unit tests that also run with the race detector are those of the concurrent packages. Linking the others with
# it would add several minutes.
RACE_UNIT_PACKAGES = ./internal/base/... ./internal/mongodb/... ./internal/cli/... \
	$(addprefix ./internal/connect/,ackqueue compat kafka streamstate) $(addprefix ./internal/sql/,live query) \
	$(addprefix ./internal/storage/,catalog kvstore maintenance materializer objectstore warehouse writer)
# These long property tests add no concurrency to that of the other tests, so they run only without it.
RACE_SKIPPED_TESTS = EveryLayoutGivesTheSameRows|EraseFieldsMatchesProjection|RepairLosesOnly|AsOfEquals|BackupRecovers
# The end-to-end tests that also run with the race detector.
RACE_E2E_TESTS = StoppedPipelineLeaksNoGoroutines KilledSnapshotWritesEachDocumentOnce ResyncWithRunningPipeline \
	CheckpointDoesNotPassUnacknowledgedBatch DatabaseGlob StreamResumesAfterServerCrash StreamsMode \
	VerifyWithConcurrentWrites KafkaConsumerGroupMembersShareTable KafkaCommitsOnlyAcknowledgedOffsets \
	HistoryRetention KilledCompactionWithConcurrentPipeline
RACE_E2E_PACKAGES = $(addprefix ./tests/e2e/,cdc cli kafka storage)

.PHONY: build demo unit test race cover soak interop dist lint fuzz bench bench-peers alerts docs

build:
	go build -ldflags '-s -X main.version=$(VERSION)' -o bin/kyma-connect .

demo: build
	$(WITH_MONGOD) go run ./tests/demo

# -short runs fewer seeds of the slowest property tests.
unit:
	$(GO_TEST) -short $(UNIT_PACKAGES)

# Several test packages start MongoDB 5.0, and must not install it concurrently.
test:
	resources/scripts/install-package mongodb=5.0 >/dev/null
	$(WITH_SERVERS) $(GO_TEST) -count=1 -timeout 30m ./...

# The end-to-end fixture builds the binary with the race detector too. go test ignores a name that matches no test.
# Every dependency must be instrumented: compiling some with -race=false causes false race reports.
race:
	@for name in $(RACE_E2E_TESTS); do \
		grep -rq "^func Test$$name(" $(RACE_E2E_PACKAGES) || { echo "RACE_E2E_TESTS: Test$$name does not exist"; exit 1; }; \
	done
	GORACE=atexit_sleep_ms=0 $(GO_TEST) -count=1 -timeout 20m -race -short \
		-skip '^Test($(RACE_SKIPPED_TESTS))' $(RACE_UNIT_PACKAGES)
	$(WITH_SERVERS) $(GO_TEST) -count=1 -timeout 20m -race \
		-run "^Test($$(echo $(RACE_E2E_TESTS) | tr ' ' '|'))$$" $(RACE_E2E_PACKAGES)

# The test binaries, and the kyma-connect processes that they start, write their counters to one directory.
cover:
	rm -rf $(COVER_DIRECTORY)
	mkdir -p $(COVER_DIRECTORY)
	KYMA_TEST_COVER_DIR=$(COVER_DIRECTORY) $(WITH_SERVERS) $(GO_TEST) -count=1 -timeout 40m -covermode atomic ./... \
		-coverpkg $$(go list $(UNIT_PACKAGES) | paste -sd, -) -args -test.gocoverdir=$(COVER_DIRECTORY)
	go tool covdata percent -i $(COVER_DIRECTORY)
	go tool covdata textfmt -i $(COVER_DIRECTORY) -o bin/cover.out
	go tool cover -func bin/cover.out | tail -1

# Build tags exclude the slow tests, and those that need other engines, from make test.
soak:
	$(WITH_SERVERS) go test -count=1 -p 1 -timeout 3h -tags $(BUILD_TAGS),soak -run Soak -v ./...

interop:
	$(WITH_SERVERS) resources/scripts/with-kafka resources/scripts/with-engines \
		go test -count=1 -p 1 -timeout 1h -tags $(BUILD_TAGS),interop -run Interop -v ./tests/...

dist:
	VERSION=$(VERSION) resources/scripts/dist

lint:
	go vet -tags $(BUILD_TAGS),soak,interop ./...
	$(GOLANGCI_LINT) run
	$(WITH_PYTHON) ruff check .
	$(WITH_PYTHON) ruff format --check tests
	$(WITH_PYTHON) mypy --strict tests

fuzz:
	git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) || exit; \
	done

bench: build
	$(WITH_MONGOD) $(WITH_MONGODUMP) resources/scripts/with-python-engines go run ./tests/bench $(BENCHFLAGS)

bench-peers: build
	$(WITH_MONGOD) $(WITH_MONGODUMP) resources/scripts/with-peers go run ./tests/bench -only snapshots,backlogs \
		-megabytes 500 -events 100000 $(BENCHFLAGS)

# Needs Prometheus's promtool on PATH.
alerts:
	promtool check rules resources/prometheus/alerts.yaml

# Rewrites docs/components.md from the components' specs.
docs:
	go test . -run TestComponentReference -update
