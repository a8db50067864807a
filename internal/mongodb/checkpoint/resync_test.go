package checkpoint

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/checkpoint/checkpointtest"
)

func requestResync(t *testing.T, store Store, collections ...change.Namespace) (int64, *ResyncRequests) {
	t.Helper()
	number, err := RequestResync(t.Context(), store, "default", collections)
	require.NoError(t, err)
	requests, err := ReadResyncRequests(t.Context(), store, "default")
	require.NoError(t, err)
	return number, requests
}

func TestResyncRequestIsPendingUntilItsNumberIsRecorded(t *testing.T) {
	store := &checkpointtest.Store{}
	firstNumber, _ := requestResync(t, store, ordersNamespace)
	secondNumber, requests := requestResync(t, store, change.Namespace{Database: "shop", Collection: "users"})
	require.Greater(t, secondNumber, firstNumber)

	names, isFullResync := requests.ListPending("shop", 0)
	assert.ElementsMatch(t, []string{"orders", "users"}, names)
	assert.False(t, isFullResync)
	names, _ = requests.ListPending("shop", firstNumber)
	assert.Equal(t, []string{"users"}, names)
	assert.False(t, requests.HasPending("shop", secondNumber))
	assert.False(t, requests.HasPending("crm", 0))
}

func TestFullResyncRequestReplacesCollectionRequests(t *testing.T) {
	store := &checkpointtest.Store{}
	requestResync(t, store, ordersNamespace)
	number, requests := requestResync(t, store)
	assert.True(t, requests.HasPending("crm", number-1))
	assert.False(t, requests.HasPending("crm", number))

	stored, _, err := store.Get(t.Context(), "resync.default")
	require.NoError(t, err)
	expected := fmt.Sprintf(`{"version": 1, "latest": %d, "all": %d, "collections": {}}`, number, number)
	assert.JSONEq(t, expected, string(stored))
}

func TestResyncRequestReplacesCorruptEntry(t *testing.T) {
	store := &checkpointtest.Store{}
	require.NoError(t, store.Set(t.Context(), "resync.default", []byte(`{"all": 5, "vers`)))
	requests, err := ReadResyncRequests(t.Context(), store, "default")
	require.NoError(t, err)
	assert.False(t, requests.HasPending("shop", 0))

	// The new number exceeds any number that a checkpoint can have recorded earlier.
	earlierNumber := time.Now().UnixMilli() - 1
	_, requests = requestResync(t, store, ordersNamespace)
	assert.True(t, requests.HasPending("shop", earlierNumber))
}
