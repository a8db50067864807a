package materializer_test

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// modelLayouts has values of partition_by and of sort_by for the fields of formatVariedFields. The model retypes v.
var modelLayouts = [][2]string{
	{"month(time)", "name desc, ratio"},
	{"v, bucket(2, _id)", "time nulls last"},
	{"", "price desc, v"},
	{`truncate(1, "a, b.c"), day(time), _kyma_ns`, ""},
	{"truncate(10, v), hour(time), year(absent)", "flag, absent"},
	{"price, ratio, flag", "_kyma_event_at desc"},
	{"name, time, truncate(5, price)", "items"},
}

// formatVariedFields returns fields whose values depend on the LSN, so that an update moves a row between partitions.
func formatVariedFields(row modelRow) (fields string) {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(row.key+row.lsn))), 0))
	formatDate := func(millis int64) string { return fmt.Sprintf(`{"$date": {"$numberLong": "%d"}}`, millis) }
	for _, field := range [][]string{
		{"time", formatDate(-1), formatDate(0), formatDate(-4e12), formatDate(17e11)},
		{"name", `""`, `"a"`, `"é/\u0000"`},
		{"a, b.c", `"xy"`, `"xz"`, `"y"`},
		{"ratio", "-1.5", "0.25", `{"$numberDouble": "NaN"}`},
		{"price", `{"$numberDecimal": "-0.5"}`, `{"$numberDecimal": "12.25"}`},
		{"flag", "true", "false"},
		{"items", "[]", `[null, {"a": 1}, {"b": [[], ["x", null]]}]`, `[{"a": 2, "b": [["y"]]}, {"c": {"d": 1}}]`},
	} {
		values := slices.Concat(field[1:], []string{"null"})
		if row.lsn == formatStreamLSN(0) { // The first row decides the types.
			values = field[len(field)-1:]
		} else if random.IntN(40) == 0 {
			values = []string{"[1]"} // It goes to a sibling column.
		}
		fields += fmt.Sprintf(", %q: %s", field[0], values[random.IntN(len(values))])
	}
	return fields
}

func (m *historyModel) setOptions(terms [2]string) {
	options, err := layout.ParseOptions(terms[0], terms[1])
	require.NoError(m.t, err)
	_, err = m.store.NewHead(m.t.Context(), modelTableName).SetTableOptions(m.t.Context(), options)
	require.NoError(m.t, err)
}

// readEncodedRows returns every value of the table's live rows, in sorted order. It checks that each file is sorted,
// and has only rows of the partition in its manifest entry.
func (m *historyModel) readEncodedRows() (encodedRows []string) {
	table, err := m.store.LoadCurrentTable(m.t.Context(), modelTableName)
	require.NoError(m.t, err)
	files, err := table.ReadFileSet(nil)
	require.NoError(m.t, err)
	tableSchema, err := table.StoredSchema()
	require.NoError(m.t, err)
	columns, _ := table.ResolveCurrentColumns(tableSchema)
	options := layout.DecodeOptions(m.loadHistory().Property(warehouse.TableOptionsProperty))
	rowLayout := layout.Resolve(options, columns, nil)
	codec := extent.NewRowCodec(columns, rowLayout.ListKeyColumns())
	for _, file := range files.Files {
		var previousKey []byte
		visitRow := func(row []byte) error {
			encodedRows = append(encodedRows, string(row))
			cells := codec.DecodeKeyCells(row)
			var valuePatterns []string
			for _, value := range rowLayout.ListPartitionValues(cells) {
				valuePatterns = append(valuePatterns, strings.ReplaceAll(fmt.Sprintf(`\d+:\Q%#v\E`, value),
					"<nil>", "interface {}(nil)"))
			}
			if len(valuePatterns) == 0 {
				require.Zero(m.t, file.Partition)
			}
			for _, pattern := range valuePatterns {
				require.Regexp(m.t, pattern+"[,}]", file.Partition.Key)
			}
			key := rowLayout.AppendSortKey(nil, cells)
			require.True(m.t, rowLayout.IsEmpty() || bytes.Compare(previousKey, key) <= 0, "the file is sorted")
			previousKey = key
			return nil
		}
		require.NoError(m.t, table.ReadExtent(file.Extent, func(reader *extent.Reader) error {
			return reader.ForEachRowGroup(file.DeletedRows, func(rowGroup *extent.RowGroup) error {
				return codec.ForEachRow(rowGroup, visitRow)
			})
		}))
	}
	slices.Sort(encodedRows)
	return encodedRows
}

// The model runs under one layout. A rebuild without a layout, and one under the next layout, must change no value.
func TestEveryLayoutGivesTheSameRows(t *testing.T) {
	for i, terms := range modelLayouts {
		t.Run(fmt.Sprint("layout ", i), func(t *testing.T) {
			t.Parallel()
			model := newHistoryModel(t)
			model.formatFields = formatVariedFields
			model.writeRows(newStreamRow("k0", 0, change.Insert))
			model.setOptions(terms)
			runModel(model, rand.New(rand.NewPCG(uint64(i), 1)))
			table := model.newMaterializer()
			for second := range 20 { // The model may end with a drop.
				model.writeRows(newStreamRow(fmt.Sprint("k", second%12), 1000+second, change.Update))
				if second%10 == 9 {
					model.applyHistory(table, 2)
				}
			}
			expected := model.readEncodedRows()
			require.NoError(t, table.Rewrite(t.Context(), table.GetState().Files))
			require.Equal(t, expected, model.readEncodedRows())
			for _, nextTerms := range [][2]string{{}, modelLayouts[(i+1)%len(modelLayouts)], terms} {
				model.setOptions(nextTerms)
				require.NotEmpty(t, model.applyHistory(table, 2).RebuildReason)
				require.Equal(t, expected, model.readEncodedRows())
				require.False(t, model.applyHistory(model.newMaterializer(), 2).IsCommitted, "after a restart")
			}
		})
	}
}

// startPartitionedModel returns a table that is partitioned by v, and has one row for each of values.
func startPartitionedModel(t *testing.T, sortBy string, values ...string) (*historyModel, *materializer.Table) {
	model := newHistoryModel(t)
	for i, value := range values {
		model.value = value
		model.writeRows(newStreamRow(fmt.Sprint("k", i), i+1, change.Insert))
	}
	model.setOptions([2]string{"v", sortBy})
	table := model.newMaterializer()
	model.applyHistory(table, 2)
	return model, table
}

func TestRewriteRemapsConcurrentDeletesOfReorderedRows(t *testing.T) {
	t.Parallel()
	model, table := startPartitionedModel(t, "_kyma_lsn desc", "1", "2", "1", "2")
	model.writeRows(newStreamRow("k4", 5, change.Insert), newStreamRow("k5", 6, change.Insert))
	model.applyHistory(table, 2)
	inputs := table.GetState().Files
	require.Len(t, inputs, 3)
	model.writeRows(newStreamRow("k0", 7, change.Update), newStreamRow("k5", 8, change.Delete))
	model.applyHistory(table, 2)

	require.NoError(t, table.Rewrite(t.Context(), inputs))
	assert.Len(t, table.GetState().Files, 3)
	assert.Equal(t, model.listExpectedRows(false), model.readCurrentRows())
	model.writeRows(newStreamRow("k3", 9, change.Delete))
	model.applyHistory(table, 2)
	assert.Equal(t, model.listExpectedRows(false), model.readCurrentRows())
}

func TestStaleHistoryDoesNotRestoreEarlierLayout(t *testing.T) {
	t.Parallel()
	model, table := startPartitionedModel(t, "", "1", "2")
	staleHistory := model.loadHistory()
	model.setOptions([2]string{})
	model.applyHistory(table, 2)
	result, err := table.Apply(t.Context(), staleHistory, 2)
	require.NoError(t, err)
	assert.False(t, result.IsCommitted)
	assert.Len(t, table.GetState().Files, 1)
}

func TestCompactMergesAllPartitionsInOneCommit(t *testing.T) {
	t.Parallel()
	model, table := startPartitionedModel(t, "", "0", "1", "2", "3")
	for i := range 4 {
		model.value = fmt.Sprint(i)
		model.writeRows(newStreamRow(fmt.Sprint("new", i), 10+i, change.Insert))
	}
	model.applyHistory(table, 2)
	require.Len(t, table.GetState().Files, 8)
	_, err := maintenance.Compact(t.Context(), model.store, modelTableName, maintenance.CompactOptions{})
	require.NoError(t, err)
	state, err := model.newMaterializer().LoadState()
	require.NoError(t, err)
	require.Len(t, state.Files, 4)
	for _, file := range state.Files {
		assert.Equal(t, table.GetState().Sequence()+1, file.Sequence)
	}
	assert.Len(t, model.readEncodedRows(), 8)
}

func TestPurgeRemovesPartitionValue(t *testing.T) {
	t.Parallel()
	const purgedValue = "zz-purged@example.com"
	model, table := startPartitionedModel(t, "", `"kept"`, `"`+purgedValue+`"`)
	directory := strings.TrimPrefix(table.GetState().GetLocation(), "file://")
	require.True(t, hasManifestValue(t, directory, purgedValue))
	model.value = `"kept"`
	model.writeRows(newStreamRow("k1", 5, change.Update))
	model.applyHistory(table, 2)
	_, err := maintenance.Compact(t.Context(), model.store, modelTableName, maintenance.CompactOptions{
		Purge: true,
		LoadLowWatermarks: func(context.Context, kvstore.Store) (func(string) string, error) {
			return func(string) string { return "" }, nil
		},
	})
	require.NoError(t, err)
	assert.False(t, hasManifestValue(t, directory, purgedValue))
	assert.True(t, hasManifestValue(t, directory, "kept"))
}

// hasManifestValue reports whether value is in a record of one of the table's manifests or manifest lists.
func hasManifestValue(t *testing.T, directory, value string) bool {
	paths, err := filepath.Glob(filepath.Join(directory, "metadata", "*.avro"))
	require.NoError(t, err)
	return slices.ContainsFunc(paths, func(path string) bool {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		reader, err := ocf.NewReader(bytes.NewReader(content))
		require.NoError(t, err)
		defer reader.Close()
		for {
			var record any
			if err := reader.Decode(&record); err != nil {
				require.ErrorIs(t, err, io.EOF)
				return false
			}
			if strings.Contains(fmt.Sprintf("%s", record), value) {
				return true
			}
		}
	})
}
