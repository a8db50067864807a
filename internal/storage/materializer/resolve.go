package materializer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/base/spill"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/keyindex"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// resolveRows finds the rows of the pending extents that are the latest of their keys in the entire history.
//
// Rows can arrive in any order, so a row that was applied earlier can have a greater LSN than a pending row. The table
// cannot show that if the earlier row was a tombstone. The applied rows of the history that are later than any pending
// row therefore compete too. In an ordered stream there are none.
func (p *applyPass) resolveRows(watermark int64, completedSnapshots []string) error {
	var appliedExtents []warehouse.Extent
	for _, file := range p.history.LiveExtents {
		switch {
		case !p.visibility.mayHaveVisibleRows(file):
		case file.Sequence > watermark || mayHaveSnapshotRows(file, completedSnapshots):
			p.sources = append(p.sources, &source{Extent: file})
		default:
			appliedExtents = append(appliedExtents, file)
		}
	}
	p.pendingCount = len(p.sources)
	if err := p.indexPendingRows(); err != nil || p.minLSN == nil {
		return err
	}
	for _, file := range appliedExtents {
		if (file.MaxLSN == "" || file.MaxLSN > string(p.minLSN)) && p.mayHavePendingKey(file) {
			p.sources = append(p.sources, &source{Extent: file})
		}
	}
	if err := p.indexAppliedRows(); err != nil {
		return err
	}
	if err := p.findDuplicateKeys(); err != nil {
		return err
	}
	return p.excludeSupersededRows()
}

// mayHavePendingKey reports whether the key range of file overlaps that of a pending extent.
func (p *applyPass) mayHavePendingKey(file warehouse.Extent) bool {
	return slices.ContainsFunc(p.sources[:p.pendingCount], func(pending *source) bool {
		return overlapsRange(file.MinKey, file.MaxKey, pending.MinKey, pending.MaxKey) &&
			overlapsRange(file.MinNamespace, file.MaxNamespace, pending.MinNamespace, pending.MaxNamespace)
	})
}

func listSourceExtents(sources []*source) []warehouse.Extent {
	extents := make([]warehouse.Extent, len(sources))
	for i, file := range sources {
		extents[i] = file.Extent
	}
	return extents
}

func (p *applyPass) indexPendingRows() error {
	return p.readExtents(p.history.Table, listSourceExtents(p.sources), func(i int, reader *extent.Reader) error {
		pending := p.sources[i]
		isVisible := p.visibility.newRowFilter()
		var minLSN []byte
		err := indexRows(&p.keys, uint32(i), reader, "", func(row *extent.Row, rowIndex int64) bool {
			if pending.excludedRows.Contains(rowIndex) || !isVisible(row) {
				pending.excludedRows.Add(rowIndex)
				return false
			}
			if row.Op == change.Delete {
				pending.tombstones.Add(rowIndex)
			}
			if minLSN == nil || bytes.Compare(row.LSN, minLSN) < 0 {
				minLSN = append([]byte{}, row.LSN...)
			}
			return true
		})
		p.mu.Lock()
		defer p.mu.Unlock()
		if minLSN != nil && (p.minLSN == nil || bytes.Compare(minLSN, p.minLSN) < 0) {
			p.minLSN = minLSN
		}
		return err
	})
}

func (p *applyPass) indexAppliedRows() error {
	extents := listSourceExtents(p.sources[p.pendingCount:])
	err := p.readExtents(p.history.Table, extents, func(i int, reader *extent.Reader) error {
		isVisible := p.visibility.newRowFilter()
		sourceNumber := uint32(p.pendingCount + i)
		return indexRows(&p.keys, sourceNumber, reader, string(p.minLSN), func(row *extent.Row, _ int64) bool {
			return bytes.Compare(row.LSN, p.minLSN) > 0 && isVisible(row)
		})
	})
	return cmp.Or(err, p.keys.Flush())
}

// findDuplicateKeys marks the rows of each key that has several, of which at least one is pending.
func (p *applyPass) findDuplicateKeys() error {
	var group []keyindex.Entry
	isGroupPending := false
	finishGroup := func() {
		for i := 0; len(group) > 1 && isGroupPending && i < len(group); i++ {
			p.sources[group[i].File].duplicateKeyRows.Add(int64(group[i].Row))
		}
		group = group[:0]
		isGroupPending = false
	}
	err := p.keys.ForEach(func(entry keyindex.Entry) error {
		if len(group) > 0 && group[0].Hash != entry.Hash {
			finishGroup()
		}
		group = append(group, entry)
		isGroupPending = isGroupPending || int(entry.File) < p.pendingCount
		return nil
	})
	finishGroup()
	return err
}

// duplicateSpillConfig keeps the records of about 100,000 rows in memory.
var duplicateSpillConfig = spill.Config{FilePrefix: "kyma-lsns-", MaxMemoryBytes: 16 << 20, BlockBytes: 8 << 10}

// rowPositionBytes is the size of the source number and the row index that precede the LSN in a spilled record.
const rowPositionBytes = 8

// excludeSupersededRows reads the LSNs of the duplicateKeyRows, and excludes all but the latest row of each key. The
// key index has no LSNs, because they are long and most keys of a snapshot or of a commit occur once.
func (p *applyPass) excludeSupersededRows() error {
	var sourceNumbers []int
	var extents []warehouse.Extent
	for i, file := range p.sources {
		if file.duplicateKeyRows != nil {
			sourceNumbers = append(sourceNumbers, i)
			extents = append(extents, file.Extent)
		}
	}
	if len(extents) == 0 {
		return nil
	}
	partitioner := spill.New(duplicateSpillConfig)
	defer partitioner.Close()
	err := p.readExtents(p.history.Table, extents, func(i int, reader *extent.Reader) (spillErr error) {
		minLSN := ""
		if sourceNumbers[i] >= p.pendingCount {
			minLSN = string(p.minLSN)
		}
		duplicateKeyRows := p.sources[sourceNumbers[i]].duplicateKeyRows
		var hasher keyHasher
		var record []byte
		err := reader.ScanFromLSN(minLSN, func(row *extent.Row, rowIndex int64) {
			if spillErr == nil && duplicateKeyRows.Contains(rowIndex) {
				hash := hasher.hashKey(row).Bytes()
				record = binary.LittleEndian.AppendUint32(record[:0], uint32(sourceNumbers[i]))
				record = append(binary.LittleEndian.AppendUint32(record, uint32(rowIndex)), row.LSN...)
				spillErr = partitioner.AddRecord(hash[:], record)
			}
		})
		return cmp.Or(err, spillErr)
	})
	if err != nil {
		return err
	}
	return partitioner.ForEachPartition(func(partition *spill.Partition) error {
		return cmp.Or(p.excludeInPartition(partition), p.ctx.Err())
	})
}

func (p *applyPass) excludeInPartition(partition *spill.Partition) error {
	latestRecords := map[[16]byte][]byte{}
	return partition.ForEachRecord(func(hash, record []byte) error {
		latestRecord := latestRecords[[16]byte(hash)]
		supersededRecord := record
		if latestRecord == nil || bytes.Compare(record[rowPositionBytes:], latestRecord[rowPositionBytes:]) > 0 {
			latestRecords[[16]byte(hash)] = bytes.Clone(record)
			supersededRecord = latestRecord
		}
		if supersededRecord != nil {
			file := p.sources[binary.LittleEndian.Uint32(supersededRecord)]
			file.excludedRows.Add(int64(binary.LittleEndian.Uint32(supersededRecord[4:])))
		}
		return nil
	})
}
