package changeevent

import (
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// BuildIDDocument returns {_id: …} for document, which must have an _id. The result does not alias document.
func BuildIDDocument(document []byte) []byte {
	id := rawbson.Lookup(document, "_id")
	return rawbson.AppendIDDocument(make([]byte, 0, len(id.Data)+10), id)
}

// BuildTruncateBatch returns a batch with one truncate record, which supersedes the rows of namespace below lsn.
//
// If options is nil, as it is for output_mode: full_document, the record's document is empty. Otherwise the document
// is event, or a synthetic event if event is nil.
func BuildTruncateBatch(
	options *Options, namespace change.Namespace, lsn []byte, eventMillis int64, event []byte,
) change.Batch {
	document := event
	if options == nil {
		document = change.EmptyDoc
	} else if event == nil {
		record := change.Change{Op: change.Truncate, LSN: lsn, EventTimeMillis: eventMillis}
		document = AppendSyntheticEvent(nil, namespace, record)
	}
	builder := change.NewBatchBuilder(namespace, len(lsn)+len(document))
	builder.Add(change.Truncate, lsn, eventMillis, document)
	return builder.Finish()
}
