package writer_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

func TestMonitorChecksEveryTableAtEndOfInput(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	fixture.writeBatches(newBatch(`{}`, newRow("a", "8201")))
	names := []warehouse.TableName{ordersTable}
	for i := range 200 {
		names = append(names, warehouse.TableName{Schema: "shop", Table: fmt.Sprint("absent", i)})
	}
	checkAtEnd := func() error {
		monitor := writer.Monitor{
			Warehouse:   fixture.Warehouse,
			ListTargets: func() map[warehouse.TableName][]string { return nil },
			ListTables:  func() []warehouse.TableName { return slices.Clone(names) },
		}
		return monitor.CheckAtEnd(t.Context())
	}
	require.NoError(t, checkAtEnd())

	table := fixture.loadTable()
	extents, err := table.ListExtents()
	require.NoError(t, err)
	require.NoError(t, table.RemoveFile(extents[0].Location))
	for range 3 { // The order of the tables is random.
		require.ErrorContains(t, checkAtEnd(), "table shop.orders is damaged")
	}
}

// callbackLogger passes each error message to the function.
type callbackLogger func(message string)

func (callbackLogger) Warnf(string, ...any) {}

func (l callbackLogger) Errorf(format string, args ...any) { l(fmt.Sprintf(format, args...)) }

// makeFileUnreadable replaces the file at location with a directory, which causes a transient error.
func makeFileUnreadable(t *testing.T, location string) (restoreFile func()) {
	path := strings.TrimPrefix(location, "file://")
	require.NoError(t, os.Rename(path, path+".moved"))
	require.NoError(t, os.MkdirAll(path+"/entry", 0o700)) // An empty directory has size 0 on some file systems.
	return func() {
		require.NoError(t, os.RemoveAll(path))
		require.NoError(t, os.Rename(path+".moved", path))
	}
}

// rollBackCatalog points each table of the warehouse in directory to its previous metadata file.
func rollBackCatalog(t *testing.T, directory string) {
	catalog, err := sql.Open("sqlite", filepath.Join(directory, "catalog.db")+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer catalog.Close()
	_, err = catalog.Exec("UPDATE iceberg_tables SET metadata_location = previous_metadata_location")
	require.NoError(t, err)
}

func TestCheckAtEndRetriesAfterTransientError(t *testing.T) {
	directory := t.TempDir()
	fixture := newSinkFixture(t, directory)
	fixture.writeBatches(newBatch(`{}`, newRow("a", "8201")))
	fixture.writeBatches(newBatch(`{}`, newRow("b", "8202")))
	fixture.Close()
	rollBackCatalog(t, directory)
	table := fixture.loadTable()
	extents, err := table.ListExtents()
	require.NoError(t, err)
	require.NoError(t, table.RemoveFile(extents[0].Location))
	newMonitor := func(checksFiles bool, logger callbackLogger) *writer.Monitor {
		targets := map[warehouse.TableName][]string{ordersTable: nil}
		monitor := &writer.Monitor{
			Warehouse:   fixture.Warehouse,
			ListTargets: func() map[warehouse.TableName][]string { return targets },
			Log:         logger,
		}
		if checksFiles {
			monitor.ListTables = func() []warehouse.TableName { return []warehouse.TableName{ordersTable} }
		}
		return monitor
	}
	manifestList := table.GetMetadataLocation(table.GetManifestListName())
	for name, testCase := range map[string]struct {
		checksFiles        bool
		unreadableLocation string
		expectedReason     fatal.Reason
	}{
		"files": {true, manifestList, fatal.TableFilesMissing},
		"rows":  {false, table.GetMetadataLocation(warehouse.VersionHintFile), fatal.TableRowsLost},
	} {
		t.Run(name, func(t *testing.T) {
			restoreFile := sync.OnceFunc(makeFileUnreadable(t, testCase.unreadableLocation))
			defer restoreFile()
			var messages []string
			err := newMonitor(testCase.checksFiles, func(message string) {
				messages = append(messages, message)
				restoreFile()
			}).CheckAtEnd(t.Context())
			require.ErrorContains(t, err, string(testCase.expectedReason))
			require.Len(t, messages, 1)
			assert.Regexp(t, `cannot check .*table shop.orders.* Retrying`, messages[0])
		})
	}
	t.Run("timeout", func(t *testing.T) {
		defer makeFileUnreadable(t, manifestList)()
		monitor := newMonitor(true, func(string) {})
		monitor.RetryTimeout = time.Nanosecond
		err := monitor.CheckAtEnd(t.Context())
		assert.True(t, fatal.HasReason(err, fatal.StorageRejected), err)
	})
	t.Run("canceled", func(t *testing.T) {
		defer makeFileUnreadable(t, manifestList)()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		assert.NoError(t, newMonitor(true, func(string) { cancel() }).CheckAtEnd(ctx))
	})
}

// After another engine's commit, the check for lost rows reads the manifests.
func TestCheckAtEndDoesNotRetryMissingManifestList(t *testing.T) {
	fixture := newSinkFixture(t, t.TempDir())
	fixture.writeBatches(newBatch(`{}`, newRow("a", "8201")))
	firstState := fixture.loadTable()
	catalogTable, err := fixture.Warehouse.Catalog().LoadTable(t.Context(), ordersTable.Identifier())
	require.NoError(t, err)
	fixture.writeBatches(newBatch(`{}`, newRow("b", "8202")))
	fixture.Close()
	snapshotID := catalogTable.Metadata().CurrentSnapshot().SnapshotID
	require.NoError(t, fixture.Warehouse.Catalog().CommitUpdates(t.Context(), ordersTable.Identifier(), nil,
		[]table.Update{table.NewSetSnapshotRefUpdate(table.MainBranch, snapshotID, table.BranchRef, -1, -1, -1)}))
	require.NoError(t, firstState.RemoveFile(firstState.GetMetadataLocation(firstState.GetManifestListName())))

	targets := map[warehouse.TableName][]string{ordersTable: nil}
	monitor := writer.Monitor{
		Warehouse:   fixture.Warehouse,
		ListTargets: func() map[warehouse.TableName][]string { return targets },
		Log:         callbackLogger(func(message string) { require.FailNow(t, "unexpected retry", message) }),
	}
	require.ErrorContains(t, monitor.CheckAtEnd(t.Context()), "table shop.orders is damaged: the manifest list")
}
