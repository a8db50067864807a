package change

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
)

// snapshotSeparator sorts below every hex digit, so the LSNs of a snapshot sort after the resume token that is their
// prefix, and before every later token.
const snapshotSeparator = '-'

// FormatSnapshotLSN returns the LSN of a snapshot of a collection that starts at a stream position. sequenceNumber
// must increase with each snapshot of the collection.
func FormatSnapshotLSN(position string, sequenceNumber int64) string {
	return fmt.Sprintf("%s%c%012X", position, snapshotSeparator, sequenceNumber)
}

// FormatSnapshotRowLSN returns the LSN of the rows in one segment of one range of a snapshot. snapshotLSN sorts
// immediately below all row LSNs, and is the LSN of the snapshot's truncate record.
func FormatSnapshotRowLSN(snapshotLSN string, rangeIndex int, segment int64) []byte {
	return fmt.Appendf(nil, "%s%c%04X%06X", snapshotLSN, snapshotSeparator, rangeIndex, segment)
}

// passMarker starts the last part of the LSN of a row that a repeated scan has read. It sorts above every hex digit.
const passMarker = 'P'

// FormatPassRowLSN is FormatSnapshotRowLSN for a snapshot whose scan has restarted from the beginning pass times.
//
// A restarted scan can find a document in another range, so its rows are identified by their snapshot and key: a table
// drops a row if an earlier pass has written its key. The LSNs of a pass sort above those of the earlier passes.
func FormatPassRowLSN(snapshotLSN string, pass, rangeIndex int, segment int64) []byte {
	if pass == 0 {
		return FormatSnapshotRowLSN(snapshotLSN, rangeIndex, segment)
	}
	return fmt.Appendf(nil, "%s%c%c%08X%04X%06X", snapshotLSN, snapshotSeparator, passMarker, pass, rangeIndex, segment)
}

// GetPassPrefix returns the prefix that lsn shares with all rows of its pass. It is empty unless lsn is from a
// repeated scan.
func GetPassPrefix(lsn []byte) []byte {
	snapshotLength := len(GetSnapshotLSN(lsn))
	prefixLength := snapshotLength + len("-P00000000")
	if snapshotLength == 0 || len(lsn) < prefixLength || lsn[snapshotLength+1] != passMarker {
		return nil
	}
	return lsn[:prefixLength]
}

// GetSnapshotPosition returns the stream position at which the snapshot that has lsn started.
func GetSnapshotPosition(lsn string) string {
	position, _, _ := strings.Cut(lsn, string(snapshotSeparator))
	return position
}

// IsSnapshotLSN reports whether lsn belongs to a row or to the truncate record of a snapshot.
func IsSnapshotLSN(lsn []byte) bool { return bytes.IndexByte(lsn, snapshotSeparator) >= 0 }

// IsSnapshotTruncateLSN reports whether lsn belongs to the truncate record that completes a snapshot.
func IsSnapshotTruncateLSN(lsn []byte) bool { return bytes.Count(lsn, []byte{snapshotSeparator}) == 1 }

// GetKafkaRecordID returns the part of lsn that has a Kafka record's offset and partition, or nil if lsn is not derived
// from a record's position. The time before that part can decrease once earlier records of the partition are deleted.
func GetKafkaRecordID(lsn []byte) []byte {
	const timeLength, idLength, documentNumberLength = 18, 24, 8
	// No offset reaches 2^56, and no event's resume token has a zero byte after its time.
	hasKafkaLength := len(lsn) == timeLength+idLength || len(lsn) == timeLength+idLength+documentNumberLength
	if !hasKafkaLength || IsSnapshotLSN(lsn) || !bytes.HasPrefix(lsn[timeLength:], []byte("00")) {
		return nil
	}
	return lsn[timeLength:]
}

// ArrivalTime is the time at which the process received a message that has no LSN, in Unix nanoseconds.
type ArrivalTime int64

var lastArrivalTime atomic.Int64

// NewArrivalTime returns the current time. Successive calls return strictly increasing values.
func NewArrivalTime() ArrivalTime {
	for {
		previousNanos := lastArrivalTime.Load()
		nextNanos := max(previousNanos+1, time.Now().UnixNano())
		if lastArrivalTime.CompareAndSwap(previousNanos, nextNanos) {
			return ArrivalTime(nextNanos)
		}
	}
}

// FormatLSN returns an LSN with the layout of a resume token's prefix (type tag, seconds, counter), so it sorts by time
// among the resume tokens in the same table. documentIndex distinguishes the documents of one message.
func (a ArrivalTime) FormatLSN(documentIndex int64) []byte {
	return fmt.Appendf(nil, "82%08X%08X%08X", int64(a)/1e9, int64(a)%1e9, documentIndex)
}

// UnixMilli returns the arrival time in Unix milliseconds.
func (a ArrivalTime) UnixMilli() int64 { return int64(a) / 1e6 }

// GetSnapshotLSN returns the LSN of the truncate record of the snapshot that has a row with lsn. It is empty if lsn is
// that of a streamed row or of a truncate record.
func GetSnapshotLSN(lsn []byte) []byte {
	firstIndex := bytes.IndexByte(lsn, snapshotSeparator)
	if firstIndex < 0 {
		return nil
	}
	if lastIndex := bytes.LastIndexByte(lsn, snapshotSeparator); lastIndex > firstIndex {
		return lsn[:lastIndex]
	}
	return nil
}
