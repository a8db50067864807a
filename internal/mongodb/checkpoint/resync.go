package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/change"
)

const resyncRequestsVersion = 1

// ResyncRequests holds the operator's requests for new snapshots. It is stored as JSON.
//
// Only the resync command writes it, and only the pipeline writes a checkpoint, so the two never race. Each request
// has a number, and Checkpoint.LastResyncNumber is that of the latest request that the pipeline has started.
type ResyncRequests struct {
	Version      int   `json:"version"`
	LatestNumber int64 `json:"latest"`
	// FullResyncNumber is the number of the latest request for all collections.
	FullResyncNumber int64 `json:"all"`
	// CollectionNumbers holds the number of the latest request for each collection, by database and collection.
	CollectionNumbers map[string]map[string]int64 `json:"collections"`
}

// ReadResyncRequests returns the stored requests. A corrupt entry reads as empty, and the next request replaces it.
func ReadResyncRequests(ctx context.Context, store Store, checkpointKey string) (*ResyncRequests, error) {
	key := buildResyncKey(checkpointKey)
	encoded, _, err := store.Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", key, err)
	}
	requests := &ResyncRequests{}
	isValid := json.Unmarshal(encoded, requests) == nil && requests.Version == resyncRequestsVersion
	if !isValid || requests.CollectionNumbers == nil {
		requests = &ResyncRequests{Version: resyncRequestsVersion, CollectionNumbers: map[string]map[string]int64{}}
	}
	return requests, nil
}

// RequestResync requests new snapshots of collections, or of all collections if it is empty, from the pipeline with
// checkpointKey. The pipeline need not be running. RequestResync returns the number of the request.
func RequestResync(
	ctx context.Context, store Store, checkpointKey string, collections []change.Namespace,
) (int64, error) {
	requests, err := ReadResyncRequests(ctx, store, checkpointKey)
	if err != nil {
		return 0, err
	}
	// The number follows the clock, so that it increases even if the stored requests were lost.
	requests.LatestNumber = max(requests.LatestNumber+1, time.Now().UnixMilli())
	if len(collections) == 0 {
		requests.FullResyncNumber = requests.LatestNumber
		clear(requests.CollectionNumbers)
	}
	for _, namespace := range collections {
		if requests.CollectionNumbers[namespace.Database] == nil {
			requests.CollectionNumbers[namespace.Database] = map[string]int64{}
		}
		requests.CollectionNumbers[namespace.Database][namespace.Collection] = requests.LatestNumber
	}
	return requests.LatestNumber, saveJSON(ctx, store, buildResyncKey(checkpointKey), requests)
}

// ListPending returns the collections of database that have a request with a number above lastResyncNumber, and
// whether there is such a request for all collections.
func (r *ResyncRequests) ListPending(database string, lastResyncNumber int64) (names []string, isFullResync bool) {
	for name, number := range r.CollectionNumbers[database] {
		if number > lastResyncNumber {
			names = append(names, name)
		}
	}
	return names, r.FullResyncNumber > lastResyncNumber
}

// HasPending reports whether a request with a number above lastResyncNumber applies to database.
func (r *ResyncRequests) HasPending(database string, lastResyncNumber int64) bool {
	names, isFullResync := r.ListPending(database, lastResyncNumber)
	return isFullResync || len(names) > 0
}
