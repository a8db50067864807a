// Package convert turns extents of a history into a file of the current-state table, which has the logical schema.
//
// Each value is in the column in which the history's view has it. Most stored columns already are a logical column, so
// their compressed chunks are copied. The others are decoded and converted, by the rules of package schema.
package convert

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// outputBufferPool has the buffers that merge the writes of page headers and of small chunks.
var outputBufferPool = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// ListColumns returns the columns of the current-state table that follow extent.SystemColumns. Their IDs are 0.
func ListColumns(tableSchema *schema.Schema) []extent.Column {
	return appendColumns([]extent.Column{extent.ObservedAtColumn}, tableSchema.ListColumns())
}

func appendColumns(columns []extent.Column, logicalColumns []schema.Column) []extent.Column {
	for _, column := range logicalColumns {
		columns = append(columns, extent.Column{
			Name: column.Name, Kind: column.Kind,
			ElementIDs: make([]int, column.ListDepth), Members: appendColumns(nil, column.Members),
		})
	}
	return columns
}

// Source is an extent of the history.
type Source struct {
	// Read calls visit once, with a reader of the extent.
	Read        func(visit func(*extent.Reader) error) error
	OmittedRows extent.RowSet
}

// Converter converts the extents that were committed with Schema or before it. It is safe for concurrent use.
type Converter struct {
	Schema *schema.Schema
	// StoredColumns are the history's columns for Schema. Columns are the result of ListColumns with the IDs of the
	// current-state table, and may lack top-level columns that have had no value.
	StoredColumns, Columns []extent.Column
}

// WriteFile writes a Parquet file that has extent.SystemColumns and c.Columns, and the rows of sources in their order.
// Each row group of a source that has such a row becomes one row group.
func (c *Converter) WriteFile(
	ctx context.Context, output io.Writer, sources []Source,
) (footer *metadata.FileMetaData, size int64, err error) {
	plan, err := newTablePlan(c)
	if err != nil {
		return nil, 0, err
	}
	bufferedOutput := outputBufferPool.Get().(*bufio.Writer)
	bufferedOutput.Reset(output)
	defer outputBufferPool.Put(bufferedOutput)
	defer bufferedOutput.Reset(nil) // The pool must not retain the buffers of an upload.
	splicer, err := extent.NewSplicer(bufferedOutput, c.Columns)
	if err != nil {
		return nil, 0, err
	}
	writer := &fileWriter{tablePlan: plan, valueWriter: valueWriter{splicer: splicer}}
	for _, source := range sources {
		err := source.Read(func(reader *extent.Reader) error {
			return reader.ForEachRowGroup(source.OmittedRows, func(rowGroup *extent.RowGroup) error {
				return writer.writeRowGroup(ctx, rowGroup)
			})
		})
		if err != nil {
			return nil, 0, err
		}
	}
	if footer, size, err = splicer.Close(); err != nil {
		return nil, 0, err
	}
	return footer, size, bufferedOutput.Flush()
}

// ForEachRowGroup converts source in memory, one row group at a time, and calls visit on each result.
func (c *Converter) ForEachRowGroup(ctx context.Context, source Source, visit func(*extent.RowGroup) error) error {
	plan, err := newTablePlan(c)
	if err != nil {
		return err
	}
	var content bytes.Buffer
	convertRowGroup := func(rowGroup *extent.RowGroup) error {
		content.Reset()
		splicer, err := extent.NewSplicer(&content, c.Columns)
		if err != nil {
			return err
		}
		writer := &fileWriter{tablePlan: plan, valueWriter: valueWriter{splicer: splicer}}
		if err := writer.writeRowGroup(ctx, rowGroup); err != nil {
			return err
		}
		if _, _, err := splicer.Close(); err != nil {
			return err
		}
		reader, err := extent.NewReader(bytes.NewReader(content.Bytes()), int64(content.Len()))
		if err != nil {
			return err
		}
		return reader.ForEachRowGroup(nil, visit)
	}
	return source.Read(func(reader *extent.Reader) error {
		return reader.ForEachRowGroup(source.OmittedRows, convertRowGroup)
	})
}
