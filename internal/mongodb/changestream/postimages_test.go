package changestream

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

// newAutoFixture returns a fixture with full_document: auto, whose stream is past the insert of one document in each of
// the collections orders and logs.
func newAutoFixture(t *testing.T) *fixture {
	t.Helper()
	fixture := newFixture(t)
	fixture.config.FullDocument = FullDocumentAuto
	fixture.stream.config = fixture.config
	fixture.server.Upsert("orders", 0, "inserted")
	fixture.server.Upsert("logs", 0, "inserted")
	fixture.pollUntilIdle()
	return fixture
}

func (f *fixture) emitUntilIdle() []checkpointtest.Row {
	f.t.Helper()
	rows, _, err := f.emitEvents(f.pollUntilIdle()...)
	require.NoError(f.t, err)
	return rows
}

func TestAutoUsesEveryRetainedImageOfEnabledCollection(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		fixture := newAutoFixture(t)
		for round := range 6 {
			isEnabled := random.IntN(2) == 0
			isExpired := random.IntN(3) == 0
			fixture.server.SetPostImages("orders", isEnabled)
			var expected, actual []string
			for version := range 1 + random.IntN(2*idleBatchSize) {
				value := strconv.Itoa(1000*round + version)
				fixture.server.Upsert("orders", 0, value)
				expected = append(expected, value)
			}
			if isExpired {
				fixture.server.ExpirePostImages()
			}
			if isExpired || !isEnabled {
				expected = slices.Repeat(expected[len(expected)-1:], len(expected))
			}
			for _, row := range fixture.emitUntilIdle() {
				actual = append(actual, row.Value)
				if isEnabled && !isExpired {
					require.Equal(t, row.EventTimeMillis, row.ObservedTimeMillis)
				}
			}
			require.Equal(t, expected, actual, "seed %d, round %d", seed, round)
		}
	}
}

func TestAutoRequestsNoImagesForBacklogOfOtherCollection(t *testing.T) {
	fixture := newAutoFixture(t)
	fixture.server.SetPostImages("orders", true)
	for range 3 * idleBatchSize {
		fixture.server.Upsert("logs", 0, "updated")
	}
	require.Len(t, fixture.pollUntilIdle(), 3*idleBatchSize)
	assert.Len(t, fixture.server.ListCommands("listCollections"), 1, "one check covers the backlog")
	streams := fixture.server.ListCommands("aggregate")
	require.Len(t, streams, 1)
	assert.NotContains(t, streams[0].String(), "whenAvailable")
}

func TestAutoStopsRequestingImagesAfterUpdatesWithoutThem(t *testing.T) {
	fixture := newAutoFixture(t)
	fixture.server.SetPostImages("orders", true)
	fixture.server.Upsert("orders", 0, "updated")
	fixture.pollUntilIdle()
	for _, step := range []struct {
		collection        string
		expectsPostImages bool
	}{{"orders", true}, {"logs", false}} {
		fixture.stream.postImages.missingImageCount = maxUpdatesWithoutImages - 1
		fixture.server.Upsert(step.collection, 0, "expired")
		fixture.server.ExpirePostImages()
		assert.Len(t, fixture.pollUntilIdle(), 1)
		assert.Equal(t, step.expectsPostImages, fixture.stream.hasPostImages, step.collection)
	}
}

func TestLookupIsObservedAfterItsReadOnServerClock(t *testing.T) {
	fixture := newAutoFixture(t)
	serverTime := time.Now().Add(time.Hour)
	fixture.server.SetInterceptor(func(name string, command bson.Raw) bson.M {
		isHeartbeat := command.Lookup("lsid").IsZero()
		if name != "hello" || isHeartbeat || len(fixture.server.ListCommands("find")) == 0 {
			return nil
		}
		return bson.M{"ok": 1, "isWritablePrimary": true, "localTime": serverTime}
	})
	fixture.server.Upsert("orders", 1, "inserted")
	fixture.server.Upsert("orders", 0, "updated")
	fixture.server.Delete("orders", 1)
	rows := fixture.emitUntilIdle()
	require.Equal(t, []string{"insert 1 inserted", "update 0 updated", "delete 1"}, formatRows(rows))
	assert.Equal(t, rows[0].EventTimeMillis, rows[0].ObservedTimeMillis)
	assert.Equal(t, serverTime.UnixMilli(), rows[1].ObservedTimeMillis)
	assert.Equal(t, rows[2].EventTimeMillis, rows[2].ObservedTimeMillis)
}

func TestRemoveFragmentNumber(t *testing.T) {
	const prefix = "8265000000000000012B042C0100296E5A1004AB46645F6964002B0200"
	for token, expected := range map[string]string{
		prefix + "2B0204": prefix + "04",
		prefix + "2B1004": prefix + "04",
		prefix + "04":     prefix + "04",
		prefix + "2B0004": prefix + "2B0004",
	} {
		assert.Equal(t, expected, removeFragmentNumber(token))
	}
}
