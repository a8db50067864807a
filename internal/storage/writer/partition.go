package writer

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
)

// extentRows lists the rows that are written to one extent.
type extentRows []rowRange

// rowRange is a range of consecutive changes in one batch.
type rowRange struct {
	*pendingBatch
	start, end int
	// batchOffset is the index, within the commit, of the batch's first change.
	batchOffset int
}

func (r extentRows) collectRowIDs() []rowID {
	rowCount := 0
	for _, rowRange := range r {
		rowCount += rowRange.end - rowRange.start
	}
	rowIDs := make([]rowID, 0, rowCount)
	for _, rowRange := range r {
		rowIDs = append(rowIDs, rowRange.rowIDs[rowRange.start:rowRange.end]...)
	}
	return rowIDs
}

// isFromChangeStream reports whether the rows come directly from the change stream of mongo_cdc.
func (r extentRows) isFromChangeStream() bool {
	return r[0].IsCheckpointed && !change.IsSnapshotLSN(r[0].Changes.LSN(r[0].start))
}

const (
	// weightPerCPU is the capacity that each CPU adds to Sink.encoderSlots.
	weightPerCPU = 8
	// A document of largeDocumentBytes or more needs much memory, because encoding copies it several times.
	largeDocumentBytes = 4 << 20
)

// getEncoderWeight returns the weight to acquire from Sink.encoderSlots. A small extent mostly waits for storage I/O,
// so several share a CPU. An extent with large documents has the weight of two CPUs. With one CPU for each extent,
// loading 16 small collections into S3 with 20 ms of latency takes 46% longer.
func (r extentRows) getEncoderWeight() int64 {
	byteCount := 0
	for _, rowRange := range r {
		for i := rowRange.start; i < rowRange.end; i++ {
			if rowRange.Changes.DocumentSize(i) >= largeDocumentBytes {
				return int64(min(2, cpuCount)) * weightPerCPU
			}
			byteCount += rowRange.Changes.DocumentSize(i) + rowOverheadBytes
		}
	}
	return int64(min(1+2*weightPerCPU*byteCount/targetExtentBytes, weightPerCPU))
}

// partitionRows distributes the rows of batches among extents of approximately equal size.
//
// Snapshot rows and stream rows never share an extent. The LSN bounds of such an extent would overlap the remainder of
// the snapshot, so every later commit would have to check it for duplicates.
func partitionRows(batches []*pendingBatch) []extentRows {
	totalBytes := sumBytes(batches)
	extentCount := max(1, (totalBytes+targetExtentBytes/2)/targetExtentBytes, min(cpuCount, totalBytes/minExtentBytes))
	targetBytes := totalBytes/extentCount + 1

	var partitions []extentRows
	type openPartition struct {
		rows      extentRows
		byteCount int
	}
	var streamPartition, snapshotPartition openPartition
	batchOffset := 0
	for _, batch := range batches {
		for i := range batch.Changes.Len() {
			partition := &streamPartition
			if change.IsSnapshotLSN(batch.Changes.LSN(i)) {
				partition = &snapshotPartition
			}
			lastIndex := len(partition.rows) - 1
			if lastIndex >= 0 && partition.rows[lastIndex].pendingBatch == batch && partition.rows[lastIndex].end == i {
				partition.rows[lastIndex].end++
			} else {
				partition.rows = append(partition.rows, rowRange{batch, i, i + 1, batchOffset})
			}
			partition.byteCount += batch.Changes.DocumentSize(i) + rowOverheadBytes
			if partition.byteCount >= targetBytes {
				partitions = append(partitions, partition.rows)
				*partition = openPartition{}
			}
		}
		batchOffset += batch.Changes.Len()
	}
	for _, remainingRows := range []extentRows{snapshotPartition.rows, streamPartition.rows} {
		if len(remainingRows) > 0 {
			partitions = append(partitions, remainingRows)
		}
	}
	return partitions
}
