package materializer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/extjson"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/internal/storage/writer"
)

var modelTableName = warehouse.TableName{Schema: "shop", Table: "orders"}

type modelRow struct {
	namespace, key, lsn string
	op                  change.Op
}

// historyModel writes a history without a materializer, and remembers its rows.
type historyModel struct {
	t         *testing.T
	store     *warehouse.Warehouse
	directory string
	sink      *writer.Sink
	rows      []modelRow
	// value is the JSON of the field v in the next rows.
	value string
	// formatFields returns further fields of a row, each with a leading comma.
	formatFields func(modelRow) string
}

func newHistoryModel(t *testing.T) *historyModel {
	return openHistoryModel(t, warehouse.Config{Location: t.TempDir()})
}

func openHistoryModel(t *testing.T, config warehouse.Config) *historyModel {
	store, err := config.Create(t.Context())
	require.NoError(t, err)
	model := &historyModel{t: t, store: store, directory: config.Location, value: "1"}
	model.formatFields = func(modelRow) string { return "" }
	model.sink = writer.New(writer.Config{Warehouse: store, FlushSignal: &flush.Signal{}, Log: model})
	t.Cleanup(func() {
		model.sink.Close()
		assert.NoError(t, store.Close())
	})
	return model
}

func (m *historyModel) Warnf(string, ...any)              {}
func (m *historyModel) Errorf(format string, args ...any) { m.t.Errorf(format, args...) }

func formatStreamLSN(second int) string { return change.Position{Seconds: uint32(second)}.LSN() }

func (m *historyModel) writeRows(rows ...modelRow) {
	m.t.Helper()
	var batches []*writer.Batch
	for _, row := range rows {
		documentJSON := fmt.Appendf(nil, `{"_id": %q, "v": %s%s}`, row.key, m.value, m.formatFields(row))
		document, err := extjson.Parse(nil, documentJSON)
		require.NoError(m.t, err)
		rowChange := change.Change{Op: row.op, LSN: []byte(row.lsn), Doc: change.EmptyDoc}
		if row.op != change.Truncate {
			rowChange.Key = change.Key{Type: "string", Text: []byte(row.key)}
			rowChange.Doc = document
		}
		if len(batches) == 0 || batches[len(batches)-1].Namespace != row.namespace {
			batches = append(batches, &writer.Batch{Table: modelTableName, Namespace: row.namespace})
		}
		batches[len(batches)-1].Changes.Append(&rowChange)
	}
	require.NoError(m.t, m.sink.Write(m.t.Context(), batches))
	m.rows = append(m.rows, rows...)
}

func (m *historyModel) loadHistory() *warehouse.Version {
	history, err := m.store.NewHead(m.t.Context(), modelTableName).GetVersion(false)
	require.NoError(m.t, err)
	return history
}

func (m *historyModel) newMaterializer() *materializer.Table {
	table := materializer.NewTable(m.t.Context(), m.store, modelTableName)
	m.t.Cleanup(table.Close)
	return table
}

func (m *historyModel) applyHistory(table *materializer.Table, icebergVersion int) materializer.Result {
	m.t.Helper()
	result, err := table.Apply(m.t.Context(), m.loadHistory(), icebergVersion)
	require.NoError(m.t, err)
	return result
}

// listExpectedRows returns current state, sorted, as NAMESPACE/KEY@LSN.
func (m *historyModel) listExpectedRows(includesIncomplete bool) (expected []string) {
	truncateLSNs := map[string]string{}
	for _, row := range m.rows {
		if row.op == change.Truncate {
			truncateLSNs[row.namespace] = max(truncateLSNs[row.namespace], row.lsn)
		}
	}
	latestRows := map[string]modelRow{}
	for _, row := range m.rows {
		truncateLSN := truncateLSNs[row.namespace]
		isIncomplete := strings.Count(row.lsn, "-") == 2 && !strings.HasPrefix(row.lsn, truncateLSN+"-")
		isVisible := row.op != change.Truncate && row.lsn >= truncateLSN && (includesIncomplete || !isIncomplete)
		if id := row.namespace + "/" + row.key; isVisible && row.lsn > latestRows[id].lsn {
			latestRows[id] = row
		}
	}
	for _, id := range slices.Sorted(maps.Keys(latestRows)) {
		if latestRows[id].op != change.Delete {
			expected = append(expected, id+"@"+latestRows[id].lsn)
		}
	}
	slices.Sort(expected)
	return expected
}

func listLiveRows(t *testing.T, table *warehouse.Table, files []*warehouse.DataFile) (liveRows []string) {
	for _, file := range files {
		var rowIndex int64
		require.NoError(t, table.ScanExtent(file.Extent, func(row *extent.Row) {
			if !file.DeletedRows.Contains(rowIndex) {
				liveRows = append(liveRows, fmt.Sprintf("%s/%s@%s", row.Namespace, row.Key, row.LSN))
			}
			rowIndex++
		}))
	}
	slices.Sort(liveRows)
	return liveRows
}

// readCurrentRows reads the table from its files, without any cache.
func (m *historyModel) readCurrentRows() []string {
	table, err := m.store.LoadCurrentTable(m.t.Context(), modelTableName)
	require.NoError(m.t, err)
	files, err := table.ReadFileSet(nil)
	require.NoError(m.t, err)
	return listLiveRows(m.t, table, files.Files)
}

// generateCommits returns the commits of streams, drops and snapshots of two collections, partly out of order.
func generateCommits(random *rand.Rand) (commits [][]modelRow) {
	namespaces := []string{"shop.a", "shop.b"}[:1+random.IntN(2)]
	newKey := func() string { return fmt.Sprint("k", random.IntN(8)) }
	for second := 1; len(commits) < 24; second++ {
		namespace := namespaces[random.IntN(len(namespaces))]
		switch random.IntN(10) {
		case 0:
			commits = append(commits, []modelRow{{namespace, "", formatStreamLSN(second), change.Truncate}})
		case 1, 2:
			snapshotLSN := change.FormatSnapshotLSN(formatStreamLSN(second), int64(second))
			for segment := range int64(2) {
				lsn := string(change.FormatSnapshotRowLSN(snapshotLSN, 0, segment))
				commits = append(commits, []modelRow{
					{namespace, newKey(), lsn, change.Insert}, {namespace, newKey(), lsn, change.Insert},
				})
			}
			if random.IntN(4) > 0 {
				commits = append(commits, []modelRow{{namespace, "", snapshotLSN, change.Truncate}})
			}
		default:
			var rows []modelRow
			for range 1 + random.IntN(5) {
				second++
				rows = append(rows, modelRow{namespace, newKey(), formatStreamLSN(second), change.Op(random.IntN(3))})
			}
			commits = append(commits, rows)
		}
	}
	for i := range commits {
		if other := min(i+random.IntN(6), len(commits)-1); random.IntN(3) == 0 {
			commits[i], commits[other] = commits[other], commits[i]
		}
	}
	return commits
}

// Two materializers alternate on one history, with restarts, merges, type changes and rewrites that overlap commits.
func TestTableEqualsHistoryAfterEachCommit(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			model := newHistoryModel(t)
			model.writeRows(newStreamRow("k0", 0, change.Insert))
			runModel(model, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// runModel continues the history of model, which must have a row.
func runModel(model *historyModel, random *rand.Rand) {
	t := model.t
	tables := []*materializer.Table{model.newMaterializer(), model.newMaterializer()}
	icebergVersion := 2
	model.applyHistory(tables[0], icebergVersion)
	for _, rows := range generateCommits(random) {
		tableIndex := random.IntN(5) / 4
		table := tables[tableIndex]
		var rewrittenFiles []*warehouse.DataFile
		switch random.IntN(16) {
		case 0:
			table = model.newMaterializer()
			tables[tableIndex] = table
		case 1:
			model.value = []string{"3000000000", "1.5", `"text"`}[random.IntN(3)]
		case 2:
			icebergVersion = 3
		case 3:
			_, err := maintenance.Compact(t.Context(), model.store, modelTableName, maintenance.CompactOptions{})
			require.NoError(t, err)
		case 4, 5, 6:
			if state := table.GetState(); state != nil {
				rewrittenFiles = state.Files[:min(len(state.Files), 3)]
			}
		}
		model.writeRows(rows...)

		plan, err := materializer.PlanRead(t.Context(), model.store, modelTableName)
		require.NoError(t, err)
		if plan.Current != nil {
			planned := append(listLiveRows(t, plan.Current, plan.Files), listLiveRows(t, plan.History, plan.Tail)...)
			require.ElementsMatch(t, model.listExpectedRows(true), planned)
		}
		if random.IntN(4) == 0 {
			continue
		}
		require.False(t, model.applyHistory(table, icebergVersion).IsWaiting)
		require.Equal(t, model.listExpectedRows(false), model.readCurrentRows())
		if len(rewrittenFiles) > 0 { // The commit has deleted rows of these files since they were selected.
			if err := table.Rewrite(t.Context(), rewrittenFiles); err != nil {
				require.ErrorIs(t, err, warehouse.ErrConflict)
			}
			require.Equal(t, model.listExpectedRows(false), model.readCurrentRows())
		}
	}
}
