package cdcstatus

import (
	"context"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/leaktest"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

func TestMain(m *testing.M) { leaktest.VerifyTestMain(m) }

// fixture is a Reporter with one database and no client. It is also the Reporter's Logger.
type fixture struct {
	t        *testing.T
	store    *checkpointtest.Store
	queue    *checkpointtest.Queue
	tracker  *checkpoint.Tracker
	reporter *Reporter
	database *Database
	logLines []string
}

func newFixture(t *testing.T, store *checkpointtest.Store) *fixture {
	t.Helper()
	address, err := client.ParseAddress("mongodb://localhost", "", client.TLSAuto, 1)
	require.NoError(t, err)
	namespaces, err := selection.New(selection.Config{DefaultDatabase: "shop", ExcludedCollections: []string{"*.logs"}})
	require.NoError(t, err)
	fixture := &fixture{t: t, store: store, queue: &checkpointtest.Queue{}}
	fixture.tracker = checkpoint.NewTracker(store, "key", fixture.queue)
	fixture.reporter = NewReporter(Config{Address: address, Store: store, CheckpointKey: "default", Log: fixture})
	fixture.database = fixture.reporter.AddDatabase("shop", namespaces.NewFilter("shop"), nil, fixture.tracker)
	return fixture
}

func (f *fixture) Warnf(format string, args ...any) {
	f.logLines = append(f.logLines, fmt.Sprintf(format, args...))
}

func (f *fixture) Errorf(format string, args ...any) { f.Warnf(format, args...) }

// recordRows adds rowCount rows to the collection name, and sets its state. A nil collection is not in the checkpoint.
func (f *fixture) recordRows(name string, rowCount int, collection *checkpoint.Collection) {
	f.t.Helper()
	require.NoError(f.t, f.tracker.RecordUpdate(f.t.Context(), func(progress *checkpoint.Checkpoint) {
		progress.AddRows(name, rowCount, 0)
		if collection != nil {
			progress.Collections[name] = collection
		}
	}))
}

func (f *fixture) getEntry(name string) status.Collection {
	report := f.reporter.BuildReport()
	return *f.database.getEntry(&report, name)
}

func (f *fixture) readSavedReport() status.Report {
	f.t.Helper()
	encoded, _, err := f.store.Get(f.t.Context(), status.BuildCacheKey("default"))
	require.NoError(f.t, err)
	report, err := status.Parse(encoded)
	require.NoError(f.t, err)
	return report
}

func TestReportDerivesPhaseFromAcknowledgedCheckpoint(t *testing.T) {
	fixture := newFixture(t, &checkpointtest.Store{})
	newSnapshotState := func(rowCount int64) *checkpoint.Collection {
		ranges := []checkpoint.ScanRange{{RowCount: rowCount}}
		return &checkpoint.Collection{Snapshot: &checkpoint.SnapshotPlan{EstimatedCount: 10, Ranges: ranges}}
	}
	fixture.recordRows("orders", 3, &checkpoint.Collection{})
	fixture.recordRows("users", 5, newSnapshotState(5))
	fixture.recordRows("carts", 0, newSnapshotState(0))
	fixture.recordRows("dropped", 1, nil)
	fixture.recordRows("logs", 1, nil)
	fixture.database.SetUnstreamableTypes(map[string]string{"totals": "view"})
	fixture.queue.MaxUnackedCount = 1
	fixture.recordRows("orders", 100, nil)

	assert.Equal(t, status.Streaming, fixture.getEntry("orders").Phase)
	assert.EqualValues(t, 3, fixture.getEntry("orders").RowsSynced)
	assert.Equal(t, status.Snapshotting, fixture.getEntry("users").Phase)
	assert.Equal(t, status.Pending, fixture.getEntry("carts").Phase)
	assert.Equal(t, new("the collection was dropped or renamed"), fixture.getEntry("dropped").DisabledReason)
	assert.Equal(t, new("the collection is no longer selected; kyma-connect drop removes its tables"),
		fixture.getEntry("logs").DisabledReason)
	assert.Equal(t, status.Unselected, fixture.getEntry("logs").Phase)
	assert.Equal(t, new(FormatUnstreamableReason("view")), fixture.getEntry("totals").DisabledReason)

	fixture.database.SetError(io.EOF)
	assert.Equal(t, status.Errored, fixture.getEntry("orders").Phase)
}

func TestLagIsZeroOnlyIfIdleStreamHasPrimarysLastWrite(t *testing.T) {
	for name, testCase := range map[string]struct {
		isIdle             bool
		lastWriteOrdinal   uint32
		expectedLagSeconds float64
	}{
		"idle":                    {true, 1, 0},
		"not idle":                {false, 1, 60},
		"primary has later write": {true, 2, 60},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fixture := newFixture(t, &checkpointtest.Store{})
				fixture.recordRows("orders", 1, &checkpoint.Collection{})
				// The server's clock is an hour ahead, and the position is a minute old.
				serverTime := time.Now().Add(time.Hour)
				fixture.database.SetServerTime(serverTime)
				position := change.Position{Seconds: uint32(serverTime.Unix()) - 60, Ordinal: 1}
				lastWrite := bson.Timestamp{T: position.Seconds, I: testCase.lastWriteOrdinal}
				sample := client.ReplicationProgress{LastWrite: lastWrite, CommitPoint: lastWrite}
				require.NoError(t, fixture.reporter.replication.addSample(sample, nil, time.Now()))

				databases := []*Database{fixture.database}
				onAck := fixture.reporter.RecordPoll(databases, position.LSN(), testCase.isIdle, false)
				onAck()
				assert.Equal(t, &testCase.expectedLagSeconds, fixture.getEntry("orders").LagSeconds)
			})
		})
	}
}

func TestStalledShardedStreamIsReportedUntilItAdvances(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fixture := newFixture(t, &checkpointtest.Store{})
		fixture.reporter.RecordPoll([]*Database{fixture.database}, "first", false, true)
		time.Sleep(shardStallTimeout + time.Second)
		fixture.reporter.RecordPoll([]*Database{fixture.database}, "first", false, true)
		assert.Equal(t, new(errShardStalled.Error()), fixture.reporter.BuildReport().LastError)
		fixture.reporter.RecordPoll([]*Database{fixture.database}, "second", false, true)
		assert.Nil(t, fixture.reporter.BuildReport().LastError)
	})
}

func TestStalledCommitPointIsReportedOnceAfterTimeout(t *testing.T) {
	var monitor replicationMonitor
	startTime := time.Now()
	sample := client.ReplicationProgress{LastWrite: bson.Timestamp{T: 2}, CommitPoint: bson.Timestamp{T: 1}}
	require.NoError(t, monitor.addSample(sample, nil, startTime))
	require.NoError(t, monitor.addSample(sample, nil, startTime))

	timeoutTime := startTime.Add(replicationStallTimeout)
	require.ErrorContains(t, monitor.addSample(sample, nil, timeoutTime), "majority commit point has stopped")
	require.NoError(t, monitor.addSample(sample, nil, timeoutTime))
	require.Error(t, monitor.getError())

	sample.CommitPoint = sample.LastWrite
	require.NoError(t, monitor.addSample(sample, nil, timeoutTime))
	assert.NoError(t, monitor.getError())
}

func TestPublishSavesOnlyChangesAndHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fixture := newFixture(t, &checkpointtest.Store{})
		isSavedAfter := func(delay time.Duration) bool {
			time.Sleep(delay)
			require.NoError(t, fixture.reporter.Publish(t.Context()))
			return time.Since(fixture.readSavedReport().UpdatedAt) == 0
		}
		fixture.recordRows("orders", 1, &checkpoint.Collection{})
		assert.True(t, isSavedAfter(0))
		assert.False(t, isSavedAfter(ReportInterval))
		fixture.recordRows("orders", 10, nil)
		assert.True(t, isSavedAfter(ReportInterval))
		assert.InDelta(t, 5, fixture.getEntry("orders").EventsPerSec, 0)
		assert.True(t, isSavedAfter(status.HeartbeatInterval))
	})
}

func TestSaveFailureIsLoggedOnceAndReported(t *testing.T) {
	fixture := newFixture(t, &checkpointtest.Store{})
	fixture.store.SetError(io.EOF)
	for range 2 {
		require.ErrorIs(t, fixture.reporter.Publish(t.Context()), io.EOF)
	}
	assert.Len(t, fixture.logLines, 1)
	assert.Equal(t, new("cannot save the status to checkpoint_cache: EOF"), fixture.reporter.BuildReport().LastError)
}

// slowStore delays each write by 5 seconds.
type slowStore struct{ checkpoint.Store }

func (s slowStore) Set(ctx context.Context, key string, value []byte) error {
	select {
	case <-time.After(5 * time.Second):
		return s.Store.Set(ctx, key, value)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestFinalReportIsSavedToSlowStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fixture := newFixture(t, &checkpointtest.Store{})
		fixture.reporter.config.Store = slowStore{fixture.store}
		fixture.reporter.PublishFinal(io.EOF)
		assert.Equal(t, new("EOF"), fixture.readSavedReport().LastError)
	})
}

func TestFinalReportKeepsPreviousCollectionsUnlessFenced(t *testing.T) {
	store := &checkpointtest.Store{}
	owner := newFixture(t, store)
	owner.recordRows("orders", 1, &checkpoint.Collection{})
	require.NoError(t, owner.reporter.Publish(t.Context()))

	newFixture(t, store).reporter.PublishFinal(fatal.New(fatal.Fenced, io.EOF, ""))
	assert.True(t, owner.readSavedReport().Running)

	newFixture(t, store).reporter.PublishFinal(io.EOF)
	report := owner.readSavedReport()
	assert.False(t, report.Running)
	require.Len(t, report.Collections, 1)
	assert.Equal(t, status.Errored, report.Collections[0].Phase)
}
