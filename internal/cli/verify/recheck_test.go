package verify

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

const testKey = "db.c\x00number\x001"

func TestOnlyConfirmedDifferencesAreReported(t *testing.T) {
	type differenceCounts = [differenceKindCount]int
	newMismatch := func(documentSum uint64) keyState {
		return keyState{
			documentCount: 1, documentDigest: rowDigest{sum: documentSum},
			lsn: "1", hasLiveRow: true, rowDigest: rowDigest{sum: 2},
		}
	}
	mismatch := newMismatch(1)
	updatedMismatch := newMismatch(3)
	deleteInFlight := keyState{lsn: "1", hasLiveRow: true, rowDigest: rowDigest{sum: 2}}
	deleteCommitted := keyState{lsn: "2"}
	for name, testCase := range map[string]struct {
		observedStates []keyState
		expected       differenceCounts
	}{
		"wrong row": {[]keyState{mismatch, mismatch, mismatch}, differenceCounts{KindDifferent: 1}},
		"wrong row of a frequently updated document": {
			[]keyState{mismatch, updatedMismatch, mismatch}, differenceCounts{KindDifferent: 1},
		},
		"concurrent delete": {[]keyState{mismatch, mismatch, deleteInFlight, deleteCommitted}, differenceCounts{}},
		"lost delete": {
			[]keyState{mismatch, mismatch, deleteInFlight, deleteInFlight, deleteInFlight},
			differenceCounts{KindExtra: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := &Result{}
			check := &tableCheck{Config: &Config{}, results: map[string]*Result{"db.c": result}}
			keyCandidate := &recheckCandidate{keyState: testCase.observedStates[0]}
			for i := 1; i < len(testCase.observedStates); i++ {
				current := &testCase.observedStates[i]
				isResolved := check.resolveCandidate(testKey, keyCandidate, current, Lag{State: StateCaughtUp})
				require.Equal(t, i == len(testCase.observedStates)-1, isResolved, "read %d", i)
			}
			assert.Equal(t, testCase.expected, result.DifferenceCounts)
		})
	}
}

func TestWaitForKeysFailsIfProgressIsUnreadable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expected := errors.New("connection reset")
		watcher := newProgressWatcher(&Config{
			WaitTimeout:  time.Minute,
			ReadProgress: func(context.Context, string) (Progress, error) { return Progress{}, expected },
		}, false)
		_, err := watcher.waitForKeys(t.Context(), nil, []string{testKey}, bson.Timestamp{T: 1})
		require.ErrorIs(t, err, expected)
	})
}
