package maintenance

import (
	"encoding/binary"

	"github.com/kyma-connect/kyma-connect/internal/base/spill"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// purgeSpillConfig keeps the records of about 200,000 rows in memory. A larger table needs a temporary file.
var purgeSpillConfig = spill.Config{FilePrefix: "kyma-purge-", MaxMemoryBytes: 48 << 20}

const (
	tombstoneFlag = 1 << iota
	expiredFlag
)

// purgeRecord is the data that a purge plan needs about a row, in addition to its key.
type purgeRecord struct {
	lsn                   []byte
	extentIndex, rowIndex uint64
	// keyIndex is the index of the row's key in EraseOptions.Keys.
	keyIndex    uint64
	isTombstone bool
	// isExpired is true if the row is older than the retention period, so the rows that it supersedes can be purged.
	isExpired bool
}

// appendPurgeKey appends the key that identifies row's document. The key starts with namespaceIndex as a varint.
func appendPurgeKey(dst []byte, namespaceIndex uint64, row *extent.Row) []byte {
	dst = append(binary.AppendUvarint(dst, namespaceIndex), row.KeyType...)
	return append(append(dst, 0), row.Key...)
}

func (r purgeRecord) appendEncoded(dst []byte) []byte {
	var flags byte
	if r.isTombstone {
		flags |= tombstoneFlag
	}
	if r.isExpired {
		flags |= expiredFlag
	}
	dst = append(dst, flags)
	for _, index := range [...]uint64{r.extentIndex, r.rowIndex, r.keyIndex} {
		dst = binary.AppendUvarint(dst, index)
	}
	return append(dst, r.lsn...)
}

// decodePurgeRecord returns a record whose lsn is a slice of encoded.
func decodePurgeRecord(encoded []byte) purgeRecord {
	flags := encoded[0]
	record := purgeRecord{isTombstone: flags&tombstoneFlag != 0, isExpired: flags&expiredFlag != 0}
	encoded = encoded[1:]
	for _, index := range [...]*uint64{&record.extentIndex, &record.rowIndex, &record.keyIndex} {
		var length int
		*index, length = binary.Uvarint(encoded)
		encoded = encoded[length:]
	}
	record.lsn = encoded
	return record
}
