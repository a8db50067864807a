// Package checkpoint stores the progress of a mongo_cdc input: one Checkpoint per database, the Inventory of all
// collections that it has read, and the operator's ResyncRequests. A Tracker advances a checkpoint as changes are
// acknowledged. Other processes read checkpoints with ReadSummary and ReadLowWatermarks.
package checkpoint

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
)

const formatVersion = 1

// Checkpoint is the progress in one database. It is stored as JSON, and its tags are stored names.
type Checkpoint struct {
	Version int `json:"version"`
	// Owner identifies the process that saved the checkpoint last.
	Owner string `json:"owner"`
	// Topology, Hosts and Fingerprint describe the source deployment as it was last verified. Hosts and Fingerprint
	// are optional in format 1.
	Topology    string              `json:"deployment"`
	Hosts       string              `json:"hosts,omitempty"`
	Fingerprint *client.Fingerprint `json:"fingerprint,omitempty"`
	// DatabaseUUIDs holds the database's collection UUIDs under snapshot: only, which clears Collections when it ends.
	DatabaseUUIDs []string `json:"database_uuids,omitempty"`
	// Token is the _data of the resume token after which the change stream resumes. TokenFilter identifies the
	// pipeline of the stream that returned it.
	Token       string `json:"token"`
	TokenFilter string `json:"token_filter"`
	// Collections holds every collection that matched CollectionFilter when that was set. Any other matching
	// collection was created later, so the change stream contains all its documents.
	CollectionFilter string                 `json:"filter"`
	Collections      map[string]*Collection `json:"collections"`
	// TransformDigests holds, by collection, the digest of the exclude_fields and processors that apply to new rows.
	TransformDigests map[string]string `json:"transforms,omitempty"`
	// OutdatedCollections lists the collections whose current state may have rows written under another digest.
	OutdatedCollections []string `json:"outdated,omitempty"`
	// LastSnapshotNumber is the number in the LSN of the latest snapshot.
	LastSnapshotNumber int64 `json:"last_copy"`
	// NeedsFullResync is true if Token has skipped changes, so that every collection needs a snapshot.
	NeedsFullResync bool `json:"anew,omitempty"`
	// LastResyncNumber is the number of the latest resync request whose snapshots have been planned.
	LastResyncNumber int64 `json:"resync,omitempty"`
	// LastEmittedToken is the highest Token at which a change was emitted.
	LastEmittedToken string `json:"written,omitempty"`
	// LastWriteLSN is the cluster time of the latest write event, in the form of change.Position.LSN.
	LastWriteLSN string `json:"last_write,omitempty"`
	// RowTotals counts the emitted rows by collection.
	RowTotals map[string]RowTotal `json:"synced,omitempty"`
	// FailedRowCounts counts, by collection, the rows of RowTotals that failed in a processor and went to an error
	// route.
	FailedRowCounts map[string]int64 `json:"failed,omitempty"`
}

// RowTotal counts the rows of a collection, over all its snapshots and its change events.
type RowTotal struct {
	RowCount int64 `json:"rows"`
	// LastEventMillis is the Unix time of the latest change event, in milliseconds.
	LastEventMillis int64 `json:"at,omitempty"`
}

// New returns the checkpoint of a database that has not been read.
func New() *Checkpoint {
	return &Checkpoint{Version: formatVersion, Collections: map[string]*Collection{}}
}

// Parse decodes and validates a stored checkpoint.
func Parse(encoded []byte) (*Checkpoint, error) {
	checkpoint := &Checkpoint{}
	if err := json.Unmarshal(encoded, checkpoint); err != nil {
		return nil, err
	}
	if checkpoint.Version != formatVersion {
		return nil, fmt.Errorf("the checkpoint has format %d, and this kyma-connect reads format %d",
			checkpoint.Version, formatVersion)
	}
	if checkpoint.Collections == nil || !checkpoint.hasValidToken() {
		return nil, errors.New(`no valid position: "token" or "collections" is missing or malformed`)
	}
	for name, collection := range checkpoint.Collections {
		if collection == nil || (collection.Snapshot != nil && !collection.Snapshot.isValid()) {
			return nil, fmt.Errorf("the entry of collection %q is corrupt", name)
		}
	}
	return checkpoint, nil
}

// hasValidToken reports whether Token starts with a cluster time. It may be empty until CollectionFilter is set.
func (c *Checkpoint) hasValidToken() bool {
	if c.Token == "" {
		return c.CollectionFilter == ""
	}
	_, err := hex.DecodeString(c.Token)
	_, hasClusterTime := client.ParseTokenTime(c.Token)
	return err == nil && hasClusterTime
}

// AdvanceToken sets Token and TokenFilter, if token is after the current Token.
func (c *Checkpoint) AdvanceToken(token, tokenFilter string) {
	if token > c.Token {
		c.Token = token
		c.TokenFilter = tokenFilter
	}
}

// AddRows adds rowCount to the total of collection. eventMillis is 0 for snapshot rows.
func (c *Checkpoint) AddRows(collection string, rowCount int, eventMillis int64) {
	if c.RowTotals == nil {
		c.RowTotals = map[string]RowTotal{}
	}
	total := c.RowTotals[collection]
	total.RowCount += int64(rowCount)
	total.LastEventMillis = max(total.LastEventMillis, eventMillis)
	c.RowTotals[collection] = total
}

func (c *Checkpoint) addFailedRows(collection string, rowCount int) {
	if c.FailedRowCounts == nil {
		c.FailedRowCounts = map[string]int64{}
	}
	c.FailedRowCounts[collection] += int64(rowCount)
}

// HasSource reports whether a position or a row has been read from the deployment that the checkpoint describes.
func (c *Checkpoint) HasSource() bool { return c.Token != "" || c.LastEmittedToken != "" }

// ListUUIDs returns the saved collection UUIDs, in hexadecimal.
func (c *Checkpoint) ListUUIDs() []string {
	uuids := slices.Clone(c.DatabaseUUIDs)
	for _, collection := range c.Collections {
		uuids = append(uuids, collection.UUID)
	}
	return slices.DeleteFunc(uuids, func(uuid string) bool {
		_, err := hex.DecodeString(uuid)
		return uuid == "" || err != nil
	})
}

// ListSnapshotCollections returns the sorted names of the collections whose snapshot is in progress.
func (c *Checkpoint) ListSnapshotCollections() []string {
	var names []string
	for name, collection := range c.Collections {
		if collection.Snapshot != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// SetTransformDigests adds or replaces the entries of TransformDigests that digests has.
func (c *Checkpoint) SetTransformDigests(digests map[string]string) {
	if c.TransformDigests == nil {
		c.TransformDigests = map[string]string{}
	}
	maps.Copy(c.TransformDigests, digests)
}
