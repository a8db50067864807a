package cdcstatus

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
)

const (
	// replicationStallTimeout is how long the commit point may be stalled, or the primary unreachable, before that is
	// reported as an error. It exceeds the usual duration of an election.
	replicationStallTimeout = 10 * time.Second
	// maxSampleAge is how long a sample of the primary's last write is considered current.
	maxSampleAge = 3 * ReportInterval
)

// replicationMonitor samples the primary's last write and majority commit point.
//
// A change stream returns only majority-committed writes of the member that it reads. If the commit point stops, that
// member lags, or the replica set loses its primary, the stream returns no error and is indistinguishable from an idle
// one.
type replicationMonitor struct {
	// requestMu is locked while a request is in progress.
	requestMu sync.Mutex

	mu           sync.Mutex
	latestSample client.ReplicationProgress
	sampledAt    time.Time
	// stalledSince is the time of the first of the consecutive samples that failed or found no progress.
	stalledSince time.Time
	lastError    error
}

// takeSample updates the monitor and logs a new error. It does nothing if the previous sample is still in progress.
func (m *replicationMonitor) takeSample(ctx context.Context, mongoClient *client.Client, log Logger) {
	if !m.requestMu.TryLock() {
		return
	}
	defer m.requestMu.Unlock()
	startTime := time.Now()
	sample, err := mongoClient.GetReplicationProgress(ctx)
	if ctx.Err() != nil || client.IsPoolBusy(err) {
		return
	}
	if newError := m.addSample(sample, mongoClient.Address.ClassifyError(err), startTime); newError != nil {
		log.Errorf("%v.", newError)
	}
}

// addSample records the result of a request made at now. It returns the monitor's error, if it had none before.
func (m *replicationMonitor) addSample(sample client.ReplicationProgress, err error, now time.Time) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		isStalled := sample.CommitPoint == m.latestSample.CommitPoint &&
			m.latestSample.LastWrite.After(sample.CommitPoint)
		m.latestSample = sample
		m.sampledAt = now
		if !isStalled || sample.CommitPoint.IsZero() {
			m.stalledSince = time.Time{}
			m.lastError = nil
			return nil
		}
		err = fmt.Errorf("the replica set's majority commit point has stopped at %s, so later writes cannot be read: "+
			"check with rs.status() that a majority of its voting members are up and replicating",
			time.Unix(int64(sample.CommitPoint.T), 0).UTC().Format(time.RFC3339))
	}
	if m.stalledSince.IsZero() {
		m.stalledSince = now
	}
	if now.Sub(m.stalledSince) < replicationStallTimeout {
		return nil
	}
	hadError := m.lastError != nil
	m.lastError = err
	if hadError {
		return nil
	}
	return err
}

// isCurrent reports whether position includes the primary's last write, as of a recent sample.
func (m *replicationMonitor) isCurrent(position bson.Timestamp, now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return now.Sub(m.sampledAt) < maxSampleAge && !position.Before(m.latestSample.LastWrite)
}

func (m *replicationMonitor) getError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastError
}
