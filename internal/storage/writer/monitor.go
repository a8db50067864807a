package writer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	defaultRetryTimeout = 2 * time.Minute
	minMonitorInterval  = 5 * time.Second
	// monitorIdleFactor limits monitoring to 1% of the time, regardless of the number of tables.
	monitorIdleFactor = 100
	// snapshotStartTimeout is how long an input has to start the snapshot of a table that was already incomplete.
	snapshotStartTimeout = 30 * time.Second
)

// Monitor detects tables that were rolled back, dropped or deleted while they receive no changes, in which case no
// commit detects the loss. It is not safe for concurrent use.
type Monitor struct {
	Warehouse *warehouse.Warehouse
	// ListTargets returns the tables to check. Each has the namespaces that must be complete, or nil for all.
	ListTargets func() map[warehouse.TableName][]string
	// ListTables, which may be nil, returns the tables whose files are checked.
	ListTables func() []warehouse.TableName
	// Log receives the errors that CheckAtEnd retries.
	Log Logger
	// RetryTimeout limits the retries of CheckAtEnd. The default is defaultRetryTimeout.
	RetryTimeout time.Duration

	tables map[warehouse.TableName]*monitoredTable
	files  fileMonitor
}

type monitoredTable struct {
	firstLoadedAt time.Time
	wasComplete   bool
}

// Run checks the tables periodically. It returns a fatal.Error, or nil when ctx is canceled.
func (m *Monitor) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.monitorRows(ctx) })
	if m.ListTables != nil {
		group.Go(func() error { return m.monitorFiles(ctx) })
	}
	return group.Wait()
}

func (m *Monitor) monitorFiles(ctx context.Context) error {
	// The input lists its collections shortly after the start.
	for delay := time.Second; retry.Sleep(ctx, delay) == nil; delay = minMonitorInterval {
		if err := m.files.checkNextTables(ctx, m.Warehouse, m.ListTables); fatal.IsFatal(err) {
			return err
		}
	}
	return nil
}

func (m *Monitor) monitorRows(ctx context.Context) error {
	var previousDuration time.Duration
	for {
		start := time.Now()
		// The next check, or a commit, retries after a transient error.
		if err := m.checkTables(ctx, maps.Clone(m.ListTargets()), snapshotStartTimeout); fatal.IsFatal(err) {
			return err
		}
		// The shorter of two checks sets the interval, so that one stalled request does not suspend monitoring.
		duration := time.Since(start)
		interval := max(minMonitorInterval, monitorIdleFactor*min(duration, previousDuration))
		previousDuration = duration
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return nil
		}
	}
}

// CheckAtEnd checks the tables once the input has ended. No later check follows, so it retries a transient error
// for RetryTimeout. It returns a fatal.Error, or nil if the tables are complete or ctx is canceled.
func (m *Monitor) CheckAtEnd(ctx context.Context) error {
	targets := maps.Clone(m.ListTargets())
	err := retry.DoWithin(ctx, cmp.Or(m.RetryTimeout, defaultRetryTimeout), func() error {
		if m.ListTables != nil {
			if err := m.files.checkDueTables(ctx, m.Warehouse, m.ListTables()); err != nil {
				return err
			}
		}
		return m.checkTables(ctx, targets, 0)
	}, func(err error) { m.Log.Errorf("%v. Retrying.", err) })
	switch {
	case fatal.IsFatal(err):
		return err
	case err != nil && ctx.Err() == nil:
		return fatal.New(fatal.StorageRejected, err,
			"Every row of this run is committed. Run kyma-connect doctor once the warehouse and the catalog respond.")
	}
	return nil
}

// checkTables returns a fatal.Error, or else a transient error. It deletes the tables that pass from targets.
func (m *Monitor) checkTables(
	ctx context.Context, targets map[warehouse.TableName][]string, snapshotTimeout time.Duration,
) (transientErr error) {
	if m.tables == nil {
		m.tables = map[warehouse.TableName]*monitoredTable{}
	}
	for name, namespaces := range targets {
		switch err := m.checkTable(ctx, name, namespaces, snapshotTimeout); {
		case err == nil:
			delete(targets, name)
		case fatal.IsFatal(err):
			return err
		default:
			transientErr = fmt.Errorf("cannot check table %s for lost rows: %w", name, err)
		}
	}
	return transientErr
}

func (m *Monitor) checkTable(
	ctx context.Context, name warehouse.TableName, namespaces []string, snapshotTimeout time.Duration,
) error {
	state := m.tables[name]
	table, err := m.Warehouse.LoadTable(ctx, name)
	switch {
	case state == nil && (errors.Is(err, warehouse.ErrNoTable) || fatal.IsFatal(err)):
		return nil //nolint:nilerr // the pipeline may never write this table
	case errors.Is(err, warehouse.ErrNoTable):
		return warehouse.NewDroppedTableError(name)
	case err != nil:
		return err
	case state == nil:
		state = &monitoredTable{firstLoadedAt: time.Now()}
		m.tables[name] = state
	}
	_ = table.RepairVersionHint() // The next check retries, and a commit logs the error.
	loss, err := table.GetRowLoss()
	if err != nil {
		return table.DiagnoseReadError(err)
	}
	if len(loss.Namespaces) == 0 {
		state.wasComplete = true
	}
	isAffected := slices.ContainsFunc(loss.Namespaces, func(namespace string) bool {
		return namespaces == nil || slices.Contains(namespaces, namespace)
	})
	if isAffected && (state.wasComplete || time.Since(state.firstLoadedAt) >= snapshotTimeout) {
		return warehouse.NewRowLossError(name)
	}
	return nil
}
