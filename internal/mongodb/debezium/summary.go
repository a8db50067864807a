package debezium

import (
	"bytes"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// envelopeSummary holds the fields of an envelope that a MoveDetector uses.
type envelopeSummary struct {
	op change.Op
	// document has only its Namespace, unless op is change.Delete.
	document        DocumentID
	eventTimeMillis int64
	isInTransaction bool
	// pairingHash identifies the transaction, the namespace and the Kafka key. afterHash identifies the after field.
	pairingHash xxh3.Uint128
	afterHash   uint64
}

// summaryParser parses envelopes without their documents. The zero value is ready to use.
type summaryParser struct {
	batch     batchReader
	hashInput []byte
}

// parseSummary returns false if record is not a valid envelope with a key.
func (p *summaryParser) parseSummary(record PartitionRecord) (summary envelopeSummary, ok bool) {
	value, _, err := p.batch.parsePayload(&p.batch.valueBuffer, record.Value)
	fields := readTopLevelFields(value)
	if err != nil || !fields.isEnvelope() || len(record.Key) == 0 {
		return summary, false
	}
	var event Event
	summary.op, err = parseOpCode(string(fields.op.Text()))
	if err != nil || p.batch.readSourceBlock(&Record{}, fields.source.Data, &event) != nil {
		return summary, false
	}
	if summary.op == change.Delete {
		id, err := p.batch.readEnvelopeID(&Record{Key: record.Key}, &fields)
		if err != nil || p.batch.buildIDOnlyChange(change.Delete, id, &event) != nil {
			return summary, false
		}
	}
	summary.document = DocumentID{
		Namespace: event.Namespace, KeyType: event.Change.Key.Type, Key: string(event.Change.Key.Text),
	}
	summary.eventTimeMillis = event.Change.EventTimeMillis
	if session := getString(rawbson.Lookup(fields.source.Data, "lsid")); len(session) > 0 {
		transactionNumber := getInteger(rawbson.Lookup(fields.source.Data, "txnNumber"))
		p.hashInput = fmt.Appendf(p.hashInput[:0], "%s\x00%d\x00%s\x00%s",
			session, transactionNumber, event.Namespace, record.Key)
		summary.isInTransaction = true
		summary.pairingHash = xxh3.Hash128(p.hashInput)
		summary.afterHash = xxh3.Hash(fields.after.Data)
	}
	return summary, true
}

// mayBeInTransaction is false if source.txnNumber is absent or null. It runs on every record, so the pattern starts
// at a rare byte, for which bytes.Cut is fastest. No other unescaped key of an envelope ends in Number. Without this
// check, a backlog in which half of the records are deletes takes 14% more CPU time.
func mayBeInTransaction(value []byte) bool {
	_, suffix, found := bytes.Cut(value, []byte(`Number":`))
	return found && !bytes.HasPrefix(bytes.TrimLeft(suffix, " "), []byte("null"))
}

// mayHaveOp is false if the envelope's op is not quotedOpCode. An envelope escapes the quotes of its document, so the
// search avoids parsing most other records.
func mayHaveOp(value []byte, quotedOpCode string) bool {
	return bytes.Contains(value, []byte(quotedOpCode))
}
