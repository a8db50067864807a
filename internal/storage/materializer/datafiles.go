package materializer

import (
	"cmp"
	"context"
	"io"
	"runtime"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/convert"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	// TargetFileBytes is the size of a data file. Random updates rewrite one delete file for each data file in each
	// commit, so larger files make the table fresher. Smaller files make it cheaper to remove deleted rows.
	TargetFileBytes = 64 << 20
	// A file may be as small as minParallelFileBytes if a CPU would otherwise be idle.
	minParallelFileBytes = 8 << 20
	// An extent is copied whole, and its deleted rows get position deletes, if it has at least minCopiedBytes and at
	// most one row in maxDeletedRatio is deleted. Omitting a row requires encoding every column again.
	minCopiedBytes  = 1 << 20
	maxDeletedRatio = 10
	// maxGroupExtents limits the size of a data file's footer, which has a row group for each extent.
	maxGroupExtents = 64
)

// listFileColumns returns the columns that data files contain. They lack a field that has had no value, whose column
// can therefore get any type later without a rewrite.
func listFileColumns(tableSchema *schema.Schema, columns []extent.Column) []extent.Column {
	isEmpty := findEmptyColumns(tableSchema)
	return slices.DeleteFunc(slices.Clone(columns), func(column extent.Column) bool { return isEmpty[column.Name] })
}

// findEmptyColumns returns the set of the names of the columns whose fields have had no value.
func findEmptyColumns(tableSchema *schema.Schema) map[string]bool {
	isEmpty := map[string]bool{}
	for _, field := range tableSchema.Fields {
		isEmpty[field.Column()] = !field.HasValues()
	}
	return isEmpty
}

func newSource(history *warehouse.Version, file *warehouse.DataFile) convert.Source {
	return convert.Source{
		Read:        func(visit func(*extent.Reader) error) error { return history.ReadExtent(file.Extent, visit) },
		OmittedRows: file.DeletedRows,
	}
}

// writeSortedFiles is writeDataFiles for a table that has rowLayout.
func writeSortedFiles(
	ctx context.Context, history *warehouse.Version, extents []*warehouse.DataFile, converter *convert.Converter,
	delta *warehouse.Delta, rowLayout *layout.Layout,
) ([]*warehouse.DataFile, error) {
	job := &sortJob{
		delta: delta, layout: rowLayout, columns: converter.Columns, inputs: extents,
		readInput: func(file *warehouse.DataFile, visit func(*extent.RowGroup) error) error {
			return converter.ForEachRowGroup(ctx, newSource(history, file), visit)
		},
	}
	outputs, err := job.run(ctx)
	files := make([]*warehouse.DataFile, len(outputs))
	for i, output := range outputs {
		files[i] = output.DataFile
	}
	return files, err
}

// writeDataFiles converts extents of history to data files of delta.
func writeDataFiles(
	ctx context.Context, history *warehouse.Version, extents []*warehouse.DataFile, converter *convert.Converter,
	delta *warehouse.Delta,
) ([]*warehouse.DataFile, error) {
	groups := groupExtents(extents)
	files := make([]*warehouse.DataFile, len(groups))
	err := runWorkers(ctx, len(groups), func(i int) int64 { return sumLiveBytes(groups[i]) }, func(i int) error {
		var sources []convert.Source
		var deletedRows extent.RowSet
		var rowCount int64
		for _, file := range groups[i] {
			source := newSource(history, file)
			if file.Size >= minCopiedBytes && file.DeletedCount*maxDeletedRatio <= file.RowCount {
				for rowIndex := range file.DeletedRows.All() {
					deletedRows.Add(rowCount + rowIndex)
				}
				source.OmittedRows = nil
				rowCount += file.RowCount
			} else {
				rowCount += file.RowCount - file.DeletedCount
			}
			sources = append(sources, source)
		}
		file, err := delta.AddFile(func(output io.Writer) (*metadata.FileMetaData, int64, error) {
			return converter.WriteFile(ctx, output, sources)
		})
		if err == nil {
			files[i] = file.WithDeletedRows(deletedRows)
		}
		return err
	})
	return files, err
}

func sumLiveBytes(files []*warehouse.DataFile) (byteCount int64) {
	for _, file := range files {
		byteCount += file.EstimateLiveBytes(file.Size)
	}
	return byteCount
}

// groupExtents distributes extents among data files of about equal size, so that their key ranges overlap little.
func groupExtents(extents []*warehouse.DataFile) (groups [][]*warehouse.DataFile) {
	extents = slices.SortedFunc(slices.Values(extents), func(a, b *warehouse.DataFile) int {
		return cmp.Or(strings.Compare(a.MinNamespace, b.MinNamespace), strings.Compare(a.MinKey, b.MinKey))
	})
	totalBytes := sumLiveBytes(extents)
	groupCount := max(1, (totalBytes+TargetFileBytes/2)/TargetFileBytes,
		min(int64(runtime.GOMAXPROCS(0)), totalBytes/minParallelFileBytes))
	var start int
	var byteCount int64
	for i := range extents {
		byteCount += sumLiveBytes(extents[i : i+1])
		isFull := int64(len(groups)+1) < groupCount && byteCount >= totalBytes/groupCount*int64(len(groups)+1)
		if isFull || i+1-start == maxGroupExtents || i == len(extents)-1 {
			groups = append(groups, extents[start:i+1])
			start = i + 1
		}
	}
	return groups
}
