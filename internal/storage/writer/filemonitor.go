package writer

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// fileCheckInterval is the minimum time between two checks of one table's files.
	fileCheckInterval = 10 * time.Minute
	// initialCheckCount is the number of tables that a run checks without a pause, including their content.
	initialCheckCount = 16
)

// fileMonitor detects the histories that have lost a file. A commit reads few of a table's files, so the pipeline would
// otherwise continue to write a table that no query can read. It is not safe for concurrent use.
//
// Until the input ends, its cost does not depend on the number of tables. It checks them in random order, so that
// consecutive short runs cover the content of all of them too.
type fileMonitor struct {
	checkedAt map[warehouse.TableName]time.Time
	// resumeAt limits the checks after the first initialCheckCount to a fraction of the time.
	resumeAt time.Time
}

// checkNextTables checks up to initialCheckCount of the tables that listTables returns. Its error is that of
// checkTables.
func (m *fileMonitor) checkNextTables(
	ctx context.Context, store *warehouse.Warehouse, listTables func() []warehouse.TableName,
) error {
	start := time.Now()
	checkCount := initialCheckCount - len(m.checkedAt)
	if checkCount <= 0 && start.Before(m.resumeAt) {
		return nil
	}
	if checkCount <= 0 {
		checkCount = initialCheckCount
	}
	names := m.selectDueTables(listTables())
	err := m.checkTables(ctx, store, names[:min(len(names), checkCount)], warehouse.CheckSmallContent)
	m.resumeAt = start.Add(monitorIdleFactor * time.Since(start))
	return err
}

// checkDueTables checks each of names that is due. After the first initialCheckCount tables, it decodes no data file.
func (m *fileMonitor) checkDueTables(
	ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName,
) error {
	names = m.selectDueTables(names)
	decodedCount := min(len(names), max(initialCheckCount-len(m.checkedAt), 0))
	if err := m.checkTables(ctx, store, names[:decodedCount], warehouse.CheckSmallContent); err != nil {
		return err
	}
	return m.checkTables(ctx, store, names[decodedCount:], warehouse.CheckSizes)
}

// selectDueTables returns the names that had no check within fileCheckInterval, least recently checked first.
func (m *fileMonitor) selectDueTables(names []warehouse.TableName) []warehouse.TableName {
	rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	slices.SortStableFunc(names, func(a, b warehouse.TableName) int { return m.checkedAt[a].Compare(m.checkedAt[b]) })
	return slices.DeleteFunc(names, func(name warehouse.TableName) bool {
		return time.Since(m.checkedAt[name]) < fileCheckInterval
	})
}

// checkTables returns a fatal.Error for a damaged table, or else a transient error, whose table remains due. It ignores
// other permanent errors: the pipeline may never write that table, and a commit reports them.
func (m *fileMonitor) checkTables(
	ctx context.Context, store *warehouse.Warehouse, names []warehouse.TableName, depth warehouse.CheckDepth,
) error {
	if m.checkedAt == nil {
		m.checkedAt = map[warehouse.TableName]time.Time{}
	}
	start := time.Now()
	errs := make([]error, len(names))
	var checks errgroup.Group
	checks.SetLimit(objectstore.MaxParallelReads)
	if depth != warehouse.CheckSizes {
		checks.SetLimit(2) // Each check can decode a table.
	}
	for i, name := range names {
		if errs[i] = ctx.Err(); errs[i] != nil {
			continue
		}
		checks.Go(func() error {
			errs[i] = store.CheckHistoryFiles(ctx, name, depth)
			return nil
		})
	}
	_ = checks.Wait() // errs has the errors.
	var transientErr error
	for i, name := range names {
		switch err := errs[i]; {
		case fatal.HasReason(err, fatal.TableFilesMissing):
			return err
		case err == nil || fatal.IsFatal(err):
			m.checkedAt[name] = start
		case transientErr == nil:
			transientErr = fmt.Errorf("cannot check the files of table %s: %w", name, err)
		}
	}
	return transientErr
}

// ListKnownTables returns the tables that s has written, and those of Config.ListTables.
func (s *Sink) ListKnownTables() []warehouse.TableName {
	isKnown := map[warehouse.TableName]bool{}
	if s.ListTables != nil {
		for _, name := range s.ListTables() {
			isKnown[name] = true
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.queues {
		isKnown[name] = true
	}
	return slices.Collect(maps.Keys(isKnown))
}
