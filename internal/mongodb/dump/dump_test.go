package dump

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

// loadFixture is a Config with in-memory implementations of AckQueue, CheckpointStore and Logger.
type loadFixture struct {
	t             testing.TB
	directory     string
	config        Config
	storedRecords map[string][]byte

	mu      sync.Mutex
	changes map[string][]change.Change
	log     strings.Builder
	// onRecordSaved, which may be nil, is called between the validation pass and the send pass.
	onRecordSaved func()
}

func newLoadFixture(t testing.TB) *loadFixture {
	allCollections, err := selection.New(selection.Config{DefaultDatabase: "*"})
	require.NoError(t, err)
	fixture := &loadFixture{t: t, directory: t.TempDir(), storedRecords: map[string][]byte{}}
	fixture.config = Config{Selection: allCollections, Store: fixture, AckQueue: fixture, Logger: fixture}
	return fixture
}

func (f *loadFixture) Send(_ context.Context, delivery change.Delivery, onAck func()) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, batch := range delivery.Batches {
		changes, err := batch.DecodeChanges()
		if err != nil {
			return err
		}
		for row := range changes.All() {
			f.changes[batch.Namespace.String()] = append(f.changes[batch.Namespace.String()], *row)
		}
	}
	onAck()
	return nil
}

func (f *loadFixture) Drain(context.Context) error      { return nil }
func (f *loadFixture) Infof(string, ...any)             {}
func (f *loadFixture) Warnf(format string, args ...any) { fmt.Fprintf(&f.log, format+"\n", args...) }

func (f *loadFixture) Get(_ context.Context, key string) ([]byte, bool, error) {
	return f.storedRecords[key], f.storedRecords[key] != nil, nil
}

func (f *loadFixture) Set(_ context.Context, key string, value []byte) error {
	f.storedRecords[key] = value
	if f.onRecordSaved != nil {
		f.onRecordSaved()
	}
	return nil
}

func (f *loadFixture) writeFile(name, content string) string {
	path := filepath.Join(f.directory, name)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(f.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (f *loadFixture) loadPaths(paths ...string) error {
	f.config.Paths = paths
	f.changes = map[string][]change.Change{}
	return Load(f.t.Context(), f.config)
}

func marshalDocument(fields ...bson.E) string {
	doc, _ := bson.Marshal(bson.D(fields))
	return string(doc)
}

func newIDField(value int) bson.E { return bson.E{Key: "_id", Value: value} }

func TestNamespaceResolution(t *testing.T) {
	dumpedFiles := []string{"1.2/x.bson", "1.2/x.metadata.json"}
	for name, testCase := range map[string]struct {
		files    []string
		loadPath string
		naming   NamingConfig
		// expected is a namespace or, if it contains a space, a substring of the error or of the log.
		expected string
	}{
		"unqualified name": {[]string{"orders.json"}, "orders.json", NamingConfig{}, "files.orders"},
		"qualified name":   {[]string{"shop.a.b.JSONL"}, "shop.a.b.JSONL", NamingConfig{}, "shop.a.b"},
		"standalone BSON":  {[]string{"shop/orders.bson"}, "shop/orders.bson", NamingConfig{}, "files.orders"},
		"escaped name": {
			[]string{"shop/a%2Fb.bson", "shop/._a.bson", "shop/notes.txt"}, ".", NamingConfig{}, "shop.a/b",
		},
		"metadata overrides the config": {
			[]string{"shop/x.bson", "shop/x.metadata.json"}, "shop/x.bson",
			NamingConfig{Collection: "no", Table: "no.no"}, "shop.named",
		},
		"configured database": {dumpedFiles, "1.2", NamingConfig{Database: "shop"}, "shop.named"},
		"invalid database":    {dumpedFiles, "1.2", NamingConfig{}, "Set database and collection"},
		"parts of a table":    {[]string{"a.json", "b.json"}, ".", NamingConfig{Table: "shop.orders"}, "shop.orders"},
		"date suffix": {
			[]string{"orders.2026-01-31.json"}, ".", NamingConfig{Table: "shop.orders"}, "shop.orders",
		},
		"qualified name overrides the table": {
			[]string{"acme.orders.json"}, ".", NamingConfig{Table: "all.orders"}, "acme.orders",
		},
		"parts of a collection": {
			[]string{"a.json", "b.bson"}, ".", NamingConfig{Database: "shop", Collection: "orders"}, "shop.orders",
		},
		"duplicate namespace": {[]string{"a.json", "a.jsonl"}, ".", NamingConfig{}, "one dump at a time"},
		"time series buckets": {
			[]string{"system.buckets.a.bson"}, "system.buckets.a.bson", NamingConfig{}, "time series",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newLoadFixture(t)
			for _, fileName := range testCase.files {
				content := `{"_id": 1, "collectionName": "named"}`
				if strings.HasSuffix(fileName, ".bson") {
					content = marshalDocument(newIDField(1))
				}
				fixture.writeFile(fileName, content)
			}
			fixture.config.Naming = testCase.naming
			if err := fixture.loadPaths(filepath.Join(fixture.directory, testCase.loadPath)); err != nil {
				assert.Contains(t, err.Error()+fixture.log.String(), testCase.expected)
				assert.Contains(t, testCase.expected, " ", err)
			} else {
				assert.Equal(t, []string{testCase.expected}, slices.Collect(maps.Keys(fixture.changes)))
			}
		})
	}
}

func TestLaterDuplicateKeyGetsHigherLSN(t *testing.T) {
	fixture := newLoadFixture(t)
	random := rand.New(rand.NewPCG(1, 1))
	var parts [2]strings.Builder
	const documentCount = 3 * maxSegmentRows
	for i := range documentCount {
		key := i
		if i > maxSegmentRows+100 && random.IntN(50) == 0 {
			key = random.IntN(i)
		}
		fmt.Fprintf(&parts[2*i/documentCount], `{"_id": %d%s}`, key, []string{"", ".0"}[random.IntN(2)])
	}
	fixture.config.Naming.Collection = "c"
	var remainingBytes []int64
	fixture.config.ReportProgress = func(_ change.Namespace, ackedBytes, totalBytes int64) {
		remainingBytes = append(remainingBytes, totalBytes-ackedBytes)
	}
	firstPath := fixture.writeFile("1.json", parts[0].String())
	secondPath := fixture.writeFile("2.json", parts[1].String())
	require.NoError(t, fixture.loadPaths(firstPath, secondPath))
	changes := fixture.changes["files.c"]
	require.Len(t, changes, documentCount+1)
	require.Equal(t, change.Truncate, changes[documentCount].Op)
	lastLSNByKey := map[string]string{}
	for _, row := range changes[:documentCount] {
		truncateLSN := string(changes[documentCount].LSN)
		require.Greater(t, string(row.LSN), max(lastLSNByKey[string(row.Key.Text)], truncateLSN))
		lastLSNByKey[string(row.Key.Text)] = string(row.LSN)
	}
	slices.Reverse(remainingBytes)
	assert.True(t, slices.IsSorted(remainingBytes), remainingBytes)
	assert.Zero(t, remainingBytes[0])
	assert.Greater(t, len(remainingBytes), 2)
}

func TestLSNOrderOfSuccessiveDumps(t *testing.T) {
	type loadStep struct {
		content    int
		modifiedAt time.Duration
		asOf       uint32
		// expected is "=" or ">", which compares the step's LSN with the previous one, or a substring of the error.
		expected string
	}
	const day, ms = 24 * time.Hour, time.Millisecond
	const start = 1_700_000_000
	for name, steps := range map[string][]loadStep{
		"copied files keep the original LSN": {
			{1, 0, 0, ">"}, {1, 9 * day, 0, "="}, {2, day, 0, ">"}, {1, 0, 0, "older"},
		},
		"dumps within one second": {
			{1, 2 * ms, 0, ">"}, {2, 3 * ms, 0, ">"}, {3, 3 * ms, 0, ">"}, {4, ms, 0, "older"},
		},
		"future modification time": {{1, 50 * 365 * day, 0, ">"}, {2, 40 * 365 * day, 0, ">"}},
		"as_of overrides the modification time": {
			{1, day, start + 5, ">"}, {1, 2 * day, start + 5, "="}, {1, 0, 0, "="},
			{2, 0, start + 6, ">"}, {3, 3 * day, start + 5, "would supersede"},
		},
		"unchanged as_of":            {{1, day, start, ">"}, {2, 2 * day, start, ">"}, {1, day, start, "older"}},
		"as_of before the last load": {{1, day, 0, ">"}, {1, day, start, "would supersede"}},
		"as_of removed":              {{1, 0, start + 5, ">"}, {2, time.Second, 0, ">"}},
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newLoadFixture(t)
			lastLSN := ""
			for i, step := range steps {
				path := fixture.writeFile("c.bson", marshalDocument(newIDField(step.content)))
				modifiedAt := time.Unix(start, 0).Add(step.modifiedAt)
				require.NoError(t, os.Chtimes(path, modifiedAt, modifiedAt))
				fixture.config.AsOf = change.Position{Seconds: step.asOf}
				err := fixture.loadPaths(path)
				if len(step.expected) > 1 {
					require.ErrorContains(t, err, step.expected, "step %d", i)
					assert.Empty(t, fixture.changes)
					continue
				}
				require.NoError(t, err, "step %d", i)
				lsn := string(fixture.changes["files.c"][1].LSN)
				assert.Equal(t, step.expected, string("<=>"[1+strings.Compare(lsn, lastLSN)]), "step %d", i)
				lastLSN = lsn
			}
		})
	}
}

func TestNewerLoadRecordVersionIsRejected(t *testing.T) {
	fixture := newLoadFixture(t)
	fixture.storedRecords["mongo_dump..files.c"] = []byte(`{"version": 2}`)
	require.ErrorContains(t, fixture.loadPaths(fixture.writeFile("c.json", "")), "checkpoint_corrupt")
}

func TestFileModifiedBetweenPassesSendsNoTruncateRecord(t *testing.T) {
	fixture := newLoadFixture(t)
	fixture.onRecordSaved = func() { fixture.writeFile("c.bson", marshalDocument(newIDField(2))) }
	require.ErrorIs(t, fixture.loadPaths(fixture.writeFile("c.bson", marshalDocument(newIDField(1)))), errFileChanged)
	assert.Empty(t, fixture.changes)
}

func TestChangedProcessingDigestReloadsDumpAtSamePosition(t *testing.T) {
	fixture := newLoadFixture(t)
	path := fixture.writeFile("c.bson", marshalDocument(newIDField(1)))
	fixture.config.AsOf = change.Position{Seconds: 1_700_000_000}
	require.NoError(t, fixture.loadPaths(path))
	firstLSN := string(fixture.changes["files.c"][1].LSN)

	fixture.config.AsOf = change.Position{}
	fixture.config.ProcessingDigest = "masked"
	require.NoError(t, fixture.loadPaths(path))
	secondLSN := string(fixture.changes["files.c"][1].LSN)
	assert.Greater(t, secondLSN, firstLSN)
	assert.Less(t, secondLSN, change.Position{Seconds: 1_700_000_001}.LSN(),
		"later streamed changes must supersede the dump")
}

func TestInterruptedDumpDoesNotTruncateTable(t *testing.T) {
	fixture := newLoadFixture(t)
	fixture.writeFile("shop/c.metadata.json", "{}")
	require.NoError(t, fixture.loadPaths(fixture.writeFile("shop/c.bson", marshalDocument(newIDField(1)))))
	require.ErrorContains(t, fixture.loadPaths(fixture.writeFile("shop/c.bson", "")), "may be incomplete")
	fixture.writeFile("prelude.json", "{}")
	require.ErrorContains(t, fixture.loadPaths(fixture.directory), "mongo_dump.allow_shrink: true")
	fixture.config.AllowShrink = true
	require.NoError(t, fixture.loadPaths(fixture.directory))
	assert.Len(t, fixture.changes["shop.c"], 1)
}

func TestDumpIsObservedWhenItsDataFileWasWritten(t *testing.T) {
	startedAt := time.Unix(1_700_000_000, 0)
	completedAt := startedAt.Add(time.Hour)
	for _, asOf := range []change.Position{{}, {Seconds: 1_600_000_000}} {
		fixture := newLoadFixture(t)
		fixture.config.AsOf = asOf
		metadataPath := fixture.writeFile("shop/orders.metadata.json", `{"collectionName": "orders"}`)
		require.NoError(t, os.Chtimes(metadataPath, startedAt, startedAt))
		dataPath := fixture.writeFile("shop/orders.bson", marshalDocument(newIDField(1)))
		require.NoError(t, os.Chtimes(dataPath, completedAt, completedAt))
		require.NoError(t, fixture.loadPaths(dataPath))
		require.Len(t, fixture.changes["shop.orders"], 2)
		for _, row := range fixture.changes["shop.orders"] {
			assert.LessOrEqual(t, row.EventTimeMillis, startedAt.UnixMilli())
			assert.Equal(t, completedAt.UnixMilli(), row.ObservedTimeMillis)
		}
	}
}
