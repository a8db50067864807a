package client

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/xoptions"

	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
)

// The size of a cursor batch, and of the batch of changes that is built from it. The first limit reached applies.
const (
	TargetBatchBytes  = 2 << 20
	MaxBatchDocuments = 4096
)

// CursorBatch is one response to a find, an aggregate or a getMore.
type CursorBatch struct {
	// Documents alias the driver's response buffer.
	Documents [][]byte
	ByteCount int
	// RecordID is the last record that the server has read. It is 0 without RequestRecordIDs, and can be 0 at the end
	// of the collection.
	RecordID int64
	// IsLast is true if the server has closed the cursor.
	IsLast bool
}

// ReadCursorBatch returns the next batch of cursor. It sends at most one getMore. No other function may advance
// cursor.
func ReadCursorBatch(ctx context.Context, cursor *mongo.Cursor) (CursorBatch, error) {
	var batch CursorBatch
	//nolint:staticcheck // The stable API exposes neither a whole batch nor the post-batch resume token of a find.
	batchCursor := mongo.BatchCursorFromCursor(cursor)
	if cursor.TryNext(ctx) {
		// TryNext allocates for each document, so it only fetches the batch.
		batch.Documents = make([][]byte, 0, cursor.RemainingBatchLength()+1)
		documents := rawbson.NewIterator(batchCursor.Batch().List)
		batchCursor.Batch().List = nil // The next TryNext then sends a getMore.
		for documents.Next() {
			document := RetainDocument(documents.Value().Data)
			batch.Documents = append(batch.Documents, document)
			batch.ByteCount += len(document)
		}
		if err := documents.Err(); err != nil {
			return CursorBatch{}, err
		}
	}
	batch.RecordID, _ = batchCursor.PostBatchResumeToken().Lookup("$recordId").Int64OK()
	batch.IsLast = cursor.ID() == 0
	return batch, cursor.Err()
}

// RequestRecordIDs makes a find read in natural order after the record afterID, which is 0 for the start, and report
// CursorBatch.RecordID. Unless usesStartAt is true, the find fails if that record has been deleted.
//
// These parameters are undocumented. A mongos rejects them, and older servers lack $_startAt.
func RequestRecordIDs(findOptions *options.FindOptionsBuilder, afterID int64, usesStartAt bool) error {
	fields := bson.D{{Key: "$_requestResumeToken", Value: true}}
	if afterID > 0 {
		position := bson.E{Key: "$_resumeAfter", Value: bson.M{"$recordId": afterID}}
		if usesStartAt {
			position.Key = "$_startAt"
		}
		fields = append(fields, position)
	}
	return xoptions.SetInternalFindOptions(findOptions.SetHint(bson.M{"$natural": 1}), "addCommandFields", fields)
}
