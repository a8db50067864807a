package materializer

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// errRewriteObsolete ends a rewrite whose output can no longer be committed.
var errRewriteObsolete = errors.New("the rewrite is obsolete")

// Rewrite replaces files, which must be from GetState, with one file for each of their partitions, which lacks their
// deleted rows. Apply can commit while it copies. It returns warehouse.ErrConflict if one of files was replaced or is
// damaged, or if a fence was committed meanwhile.
func (t *Table) Rewrite(ctx context.Context, files []*warehouse.DataFile) error {
	state := t.GetState()
	if state == nil {
		return warehouse.ErrConflict
	}
	filesByLocation := indexFiles(state.Files)
	isAbsent := func(file *warehouse.DataFile) bool { return filesByLocation[file.Location] == nil }
	if slices.ContainsFunc(files, isAbsent) {
		return warehouse.ErrConflict
	}
	copyDelta, err := state.beginRewrite()
	if err != nil {
		return err
	}
	outputs, err := copyLiveRows(ctx, copyDelta, state, files)
	if err != nil {
		copyDelta.Abort()
		t.Head.Lock()
		defer t.Head.Unlock()
		return t.handleError(err)
	}
	err = t.retryConflicts(ctx, func() error { return t.commitRewrite(ctx, state, files, outputs) })
	if errors.Is(err, errRewriteObsolete) || errors.Is(err, warehouse.ErrConflict) {
		copyDelta.Abort()
		return warehouse.ErrConflict
	}
	return err
}

func (s *State) beginRewrite() (*warehouse.Delta, error) {
	delta := s.BeginDelta(s.columns, 0)
	delta.IsRewrite = true
	if s.Options == "" {
		return delta, nil
	}
	return delta, delta.SetLayout(&s.layout)
}

// indexFiles maps the location of each of files to that file.
func indexFiles(files []*warehouse.DataFile) map[string]*warehouse.DataFile {
	filesByLocation := make(map[string]*warehouse.DataFile, len(files))
	for _, file := range files {
		filesByLocation[file.Location] = file
	}
	return filesByLocation
}

func copyLiveRows(
	ctx context.Context, delta *warehouse.Delta, state *State, files []*warehouse.DataFile,
) ([]*outputFile, error) {
	columns := listFileColumns(state.schema, state.columns)
	if !state.layout.IsEmpty() {
		readInput := func(file *warehouse.DataFile, visit func(*extent.RowGroup) error) error {
			visitRows := func(reader *extent.Reader) error { return reader.ForEachRowGroup(file.DeletedRows, visit) }
			return wrapDamageError(file.Extent, state.ReadExtent(file.Extent, visitRows))
		}
		job := &sortJob{
			delta: delta, layout: &state.layout, columns: columns, inputs: files, readInput: readInput, isRewrite: true,
		}
		return job.run(ctx)
	}
	outputData, err := delta.AddFile(func(output io.Writer) (*metadata.FileMetaData, int64, error) {
		writer := extent.NewWriter(output, columns)
		writer.IgnoresUnknownColumns = true
		for _, file := range files {
			copyRows := func(reader *extent.Reader) error { return writer.CopyRows(ctx, reader, file.DeletedRows) }
			if err := state.ReadExtent(file.Extent, copyRows); err != nil {
				return nil, 0, wrapDamageError(file.Extent, err)
			}
		}
		return writer.Close()
	})
	return []*outputFile{{DataFile: outputData}}, err
}

// withDeletedInputs returns the file with those rows deleted whose input positions are in deletedPositions.
func (f *outputFile) withDeletedInputs(deletedPositions extent.RowSet) *warehouse.DataFile {
	if f.inputPositions == nil {
		return f.WithDeletedRows(deletedPositions)
	}
	var deletedRows extent.RowSet
	for rowIndex, position := range f.inputPositions {
		if deletedPositions.Contains(int64(position)) {
			deletedRows.Add(int64(rowIndex))
		}
	}
	return f.WithDeletedRows(deletedRows)
}

// commitRewrite replaces inputs with outputs in the latest state. outputs were written on copiedState.
func (t *Table) commitRewrite(
	ctx context.Context, copiedState *State, inputs []*warehouse.DataFile, outputs []*outputFile,
) error {
	state, err := t.loadState(false)
	if errors.Is(err, warehouse.ErrNoTable) {
		return errRewriteObsolete
	}
	if err != nil {
		return err
	}
	copiedFence, _ := copiedState.LastFence()
	if fence, _ := state.LastFence(); fence != copiedFence || state.rebuildReason != "" {
		return errRewriteObsolete
	}
	remainingFiles := indexFiles(state.Files)
	var deletedPositions extent.RowSet
	var position int64
	for _, input := range inputs {
		latestInput := remainingFiles[input.Location]
		if latestInput == nil && (state.LayoutID != copiedState.LayoutID || state.hasForeignSnapshot) {
			return errRewriteObsolete
		}
		for rowIndex := range input.RowCount {
			if input.DeletedRows.Contains(rowIndex) {
				continue
			}
			if latestInput == nil || latestInput.DeletedRows.Contains(rowIndex) { // It was deleted after it was copied.
				deletedPositions.Add(position)
			}
			position++
		}
		delete(remainingFiles, input.Location)
	}
	files := slices.DeleteFunc(slices.Clone(state.Files), func(file *warehouse.DataFile) bool {
		return remainingFiles[file.Location] == nil
	})
	for _, output := range outputs {
		files = append(files, output.withDeletedInputs(deletedPositions))
	}
	delta, err := state.beginRewrite()
	if err != nil {
		return err
	}
	next := &State{Progress: state.Progress, schema: state.schema, columns: state.columns, layout: state.layout}
	next.LayoutID = ""
	return t.commitState(ctx, delta, next, files)
}
