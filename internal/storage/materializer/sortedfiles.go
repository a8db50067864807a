package materializer

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/spill"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const (
	sortBufferBytes = 16 << 20
	// A sort of files that total at least largeSortBytes takes one of largeSortSlots.
	largeSortBytes = 1 << 20
	// maxOpenFiles is the number of data files that a sort writes concurrently. Small ones mostly wait for storage I/O.
	maxOpenFiles  = 8
	rowBatchBytes = 256 << 10
	// maxPartitionCount limits the partitions of one commit, which holds the manifest entry of each file in memory.
	maxPartitionCount = 20_000
)

// largeSortSlots limits the memory for sorting, regardless of the number of tables.
var largeSortSlots = semaphore.NewWeighted(2)

// sortJob writes the rows of inputs that are not deleted to files that each have one partition, in sort order.
type sortJob struct {
	delta   *warehouse.Delta
	layout  *layout.Layout
	columns []extent.Column
	inputs  []*warehouse.DataFile
	// readInput calls visit on each row group of file, without its deleted rows.
	readInput func(file *warehouse.DataFile, visit func(*extent.RowGroup) error) error
	// isRewrite makes the job write one file for each partition, and fill outputFile.inputPositions.
	isRewrite bool

	sorter *spill.Sorter
	// partitionHashes is the set of the hashes of the partition keys, and partitionCount is its size.
	partitionHashes sync.Map
	partitionCount  atomic.Int64
}

// outputFile is a data file that was written from other files.
type outputFile struct {
	*warehouse.DataFile
	// inputPositions has the position of each row among the copied rows of all inputs. It is nil if the file has all
	// those rows, in their order.
	inputPositions []uint32
}

func (j *sortJob) run(ctx context.Context) ([]*outputFile, error) {
	if sumLiveBytes(j.inputs) >= largeSortBytes {
		if err := largeSortSlots.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer largeSortSlots.Release(1)
	}
	j.sorter = spill.NewSorter("kyma-rows-", sortBufferBytes)
	defer j.sorter.Close()
	firstPositions := make([]int64, len(j.inputs)+1)
	for i, file := range j.inputs {
		firstPositions[i+1] = firstPositions[i] + file.RowCount - file.DeletedCount
	}
	err := runWorkers(ctx, len(j.inputs), func(i int) int64 { return j.inputs[i].Size }, func(i int) error {
		return j.addRows(ctx, j.inputs[i], firstPositions[i])
	})
	if err != nil {
		return nil, err
	}
	return j.writeFiles(ctx)
}

// recordHeaderBytes is the size of the partition key's length and the input position, which precede a record's row.
const recordHeaderBytes = 8

func (j *sortJob) addRows(ctx context.Context, file *warehouse.DataFile, position int64) error {
	codec := extent.NewRowCodec(j.columns, j.layout.ListKeyColumns())
	var key, value []byte
	addRow := func(row []byte) error {
		keyCells := codec.DecodeKeyCells(row)
		key = j.layout.AppendPartitionKey(key[:0], keyCells)
		if err := j.countPartition(key); err != nil {
			return err
		}
		value = binary.LittleEndian.AppendUint32(value[:0], uint32(len(key)))
		value = append(binary.LittleEndian.AppendUint32(value, uint32(position)), row...)
		position++
		key = j.layout.AppendSortKey(key, keyCells)
		if err := j.sorter.AddRecord(key, value); err != nil {
			return errors.New(err.Error()) // A caller would take an absent TMPDIR for a missing data file.
		}
		return nil
	}
	return j.readInput(file, func(rowGroup *extent.RowGroup) error {
		return cmp.Or(codec.ForEachRow(rowGroup, addRow), ctx.Err())
	})
}

func (j *sortJob) countPartition(partitionKey []byte) error {
	_, isKnown := j.partitionHashes.LoadOrStore(xxh3.Hash(partitionKey), nil)
	if isKnown || j.partitionCount.Add(1) <= maxPartitionCount {
		return nil
	}
	return fatal.New(fatal.BadConfig, fmt.Errorf("partition_by gives more than %d partitions", maxPartitionCount),
		"The history has every change. In table_options, use a coarser transform or bucket, or move the column to "+
			"sort_by.")
}

// fileStream passes rows to the goroutine that writes one data file.
type fileStream struct {
	output       *outputFile
	partitionKey string
	batches      chan [][]byte
	// batch has the rows that have not been sent, which are parts of batchBytes.
	batch      [][]byte
	batchBytes []byte
	// writer is the file's output, and writtenBytes counts what it has received.
	writer       io.Writer
	writtenBytes atomic.Int64
}

func (s *fileStream) Write(content []byte) (int, error) {
	s.writtenBytes.Add(int64(len(content)))
	return s.writer.Write(content)
}

// sendBatch drops the batch if ctx is canceled, because its receiver may have exited.
func (s *fileStream) sendBatch(ctx context.Context) {
	select {
	case s.batches <- s.batch:
	case <-ctx.Done():
	}
	s.batch = nil
	s.batchBytes = nil
}

// writeFiles starts a file at each new partition, and does not wait for the previous one to be durable.
func (j *sortJob) writeFiles(ctx context.Context) (outputs []*outputFile, _ error) {
	codec := extent.NewRowCodec(j.columns, j.layout.ListKeyColumns())
	writers, writerCtx := errgroup.WithContext(ctx)
	writers.SetLimit(maxOpenFiles)
	var stream *fileStream
	finishStream := func() {
		if stream != nil {
			stream.sendBatch(writerCtx)
			close(stream.batches)
		}
	}
	err := j.sorter.ForEachRecord(writerCtx, func(key, value []byte) error {
		partitionKey := key[:binary.LittleEndian.Uint32(value)]
		row := value[recordHeaderBytes:]
		if stream == nil || stream.partitionKey != string(partitionKey) ||
			(!j.isRewrite && stream.writtenBytes.Load() >= TargetFileBytes) {
			if err := writerCtx.Err(); err != nil {
				return err
			}
			finishStream()
			newStream := &fileStream{
				output: &outputFile{}, partitionKey: string(partitionKey), batches: make(chan [][]byte, 2),
			}
			partitionValues := j.layout.ListPartitionValues(codec.DecodeKeyCells(row))
			writers.Go(func() error { return j.writeFile(newStream, partitionValues) })
			stream = newStream
			outputs = append(outputs, stream.output)
		}
		if j.isRewrite {
			position := binary.LittleEndian.Uint32(value[4:])
			stream.output.inputPositions = append(stream.output.inputPositions, position)
		}
		stream.batchBytes = append(stream.batchBytes, row...)
		stream.batch = append(stream.batch, stream.batchBytes[len(stream.batchBytes)-len(row):])
		if len(stream.batchBytes) >= rowBatchBytes {
			stream.sendBatch(writerCtx)
		}
		return nil
	})
	finishStream()
	// After any of these errors a file can lack rows. The caller aborts the delta, which removes it.
	return outputs, cmp.Or(writers.Wait(), err, ctx.Err())
}

func (j *sortJob) writeFile(stream *fileStream, partitionValues []any) (err error) {
	writeRows := func(output io.Writer) (*metadata.FileMetaData, int64, error) {
		stream.writer = output
		writer := extent.NewWriter(stream, j.columns)
		for batch := range stream.batches {
			for _, row := range batch {
				if err := writer.WriteEncodedRow(row); err != nil {
					return nil, 0, err
				}
			}
		}
		return writer.Close()
	}
	stream.output.DataFile, err = j.delta.AddFile(writeRows, partitionValues...)
	return err
}
