package changestream

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/changeevent"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

// emitEvents passes rawEvents to a new Emitter, and returns the rows and the resulting checkpoint.
func (f *fixture) emitEvents(rawEvents ...bson.Raw) ([]checkpointtest.Row, *checkpoint.Checkpoint, error) {
	f.t.Helper()
	queue := &checkpointtest.Queue{}
	tracker := checkpoint.NewTracker(&checkpointtest.Store{}, "key", queue)
	emitter := NewEmitter(f.config, f.client, tracker)
	var writes []Event
	for _, rawEvent := range rawEvents {
		event, err := ParseEvent(rawEvent)
		require.NoError(f.t, err)
		if err := emitter.PrepareWrite(&event); err != nil {
			return nil, nil, err
		}
		writes = append(writes, event)
	}
	err := emitter.EmitWrites(f.t.Context(), writes, nil)
	return queue.ListAckedRows(), tracker.Sent(), err
}

// newEvent returns an event in the collection orders. fullDocument may be nil.
func (f *fixture) newEvent(operationType string, documentKey bson.D, fullDocument any) bson.Raw {
	f.t.Helper()
	event, err := bson.Marshal(bson.M{
		"_id":           bson.M{"_data": f.token},
		"operationType": operationType,
		"ns":            bson.M{"coll": "orders"},
		"documentKey":   documentKey,
		"fullDocument":  fullDocument,
	})
	require.NoError(f.t, err)
	return event
}

func formatRows(rows []checkpointtest.Row) (lines []string) {
	for _, row := range rows {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(row.Op, " ", row.ID, " ", row.Value)))
	}
	return lines
}

func TestUpdatesOfBatchShareOneLookup(t *testing.T) {
	fixture := newFixture(t)
	fixture.server.UpsertMany("orders", 2, "first")
	fixture.server.UpsertMany("orders", 2, "second")
	fixture.server.Delete("orders", 1)
	lastToken := fixture.server.Upsert("orders", 0, "third")

	rows, sentCheckpoint, err := fixture.emitEvents(fixture.pollUntilIdle()...)
	require.NoError(t, err)
	// The update of document 1 produces no row, because the lookup does not find the document.
	expected := []string{"insert 0 first", "insert 1 first", "update 0 third", "delete 1", "update 0 third"}
	assert.Equal(t, expected, formatRows(rows))
	assert.Equal(t, lastToken, sentCheckpoint.Token)
	assert.Equal(t, fixture.config.FormatTokenFilter(), sentCheckpoint.TokenFilter)
	assert.EqualValues(t, len(expected), sentCheckpoint.RowTotals["orders"].RowCount)

	lookups := fixture.server.ListCommands("find")
	require.Len(t, lookups, 1)
	seconds, ordinal := lookups[0].Lookup("readConcern", "afterClusterTime").Timestamp()
	afterClusterTime := bson.Timestamp{T: seconds, I: ordinal}
	assert.Equal(t, fixture.server.GetClusterTime(), afterClusterTime)
}

func TestOversizedLookupIsRetriedWithFewerKeys(t *testing.T) {
	const documentCount = 17
	fixture := newFixture(t)
	fixture.server.UpsertMany("orders", documentCount, "")
	fixture.pollUntilIdle()
	fixture.server.UpsertMany("orders", documentCount, strings.Repeat("x", maxLookupResultBytes/16))

	rows, _, err := fixture.emitEvents(fixture.pollUntilIdle()...)
	require.NoError(t, err)
	require.Len(t, rows, documentCount)
	for i, row := range rows {
		assert.EqualValues(t, i, row.ID)
	}
	// One lookup fails, and the others have 7, 7 and 3 keys.
	assert.Len(t, fixture.server.ListCommands("find"), 4)
}

func TestEmitterConvertsWriteEvent(t *testing.T) {
	idKey := bson.D{{Key: "_id", Value: int32(1)}}
	shardedDocumentKey := bson.D{{Key: "region", Value: "eu"}, idKey[0]}
	missingDocumentKey := bson.D{{Key: "region", Value: "eu"}, {Key: "_id", Value: int32(2)}}
	postImage := bson.M{"_id": int32(1), "value": "image"}
	for name, testCase := range map[string]struct {
		operationType  string
		documentKey    bson.D
		fullDocument   any
		mode           FullDocumentMode
		excludedFields []string
		expectedRow    string
		expectedReason fatal.Reason
	}{
		"delete": {operationType: "delete", documentKey: idKey, expectedRow: "delete 1"},
		"sharded delete": {
			operationType: "delete", documentKey: missingDocumentKey, expectedRow: "delete 2",
		},
		"delete by a shard key update": {
			operationType: "delete", documentKey: shardedDocumentKey, expectedRow: "update 1 stored",
		},
		"oversized insert": {
			operationType: "insert", documentKey: idKey, fullDocument: true, mode: FullDocumentPostImage,
			expectedRow: "insert 1 stored",
		},
		"post-image": {
			operationType: "update", documentKey: idKey, fullDocument: postImage, mode: FullDocumentPostImage,
			expectedRow: "update 1 image",
		},
		"missing post-image": {
			operationType: "update", documentKey: idKey, mode: FullDocumentPostImage,
			expectedReason: fatal.PostImageMissing,
		},
		"excluded field in the shard key": {
			operationType: "update", documentKey: shardedDocumentKey, excludedFields: []string{"region.code"},
			expectedReason: fatal.BadConfig,
		},
		"excluded field with the shard key as a string prefix": {
			operationType: "update", documentKey: shardedDocumentKey, excludedFields: []string{"regions"},
			expectedRow: "update 1 stored",
		},
	} {
		t.Run(name, func(t *testing.T) {
			fixture := newFixture(t, testCase.excludedFields...)
			fixture.config.FullDocument = testCase.mode
			fixture.server.Upsert("orders", 1, "stored")
			event := fixture.newEvent(testCase.operationType, testCase.documentKey, testCase.fullDocument)
			rows, _, err := fixture.emitEvents(event)
			if testCase.expectedReason != "" {
				assert.True(t, fatal.HasReason(err, testCase.expectedReason), "error: %v", err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, []string{testCase.expectedRow}, formatRows(rows))
		})
	}
}

func TestEventOutputIncludesUpdateOfDeletedDocument(t *testing.T) {
	fixture := newFixture(t)
	fixture.config.EventOptions = &changeevent.Options{}
	rows, _, err := fixture.emitEvents(fixture.newEvent("update", bson.D{{Key: "_id", Value: int32(1)}}, nil))
	require.NoError(t, err)
	require.Len(t, rows, 1)
	assert.Equal(t, bson.TypeNull, rows[0].Document.Lookup("fullDocument").Type)
}
