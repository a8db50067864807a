package warehouse

import (
	"context"
	"encoding/json"
	"slices"
	"time"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
)

const (
	writerKeyPrefix = "writer."
	// writerPollInterval is the maximum delay until a new table of a running pipeline is announced.
	writerPollInterval = 2 * time.Second
	// writerTTL keeps an announcement out of backups. The process check of status.Parse determines its validity.
	writerTTL = 24 * time.Hour
	// withdrawalTimeout limits how long an unresponsive warehouse delays a shutdown.
	withdrawalTimeout = 2 * time.Second
)

// writerAnnouncement lists the tables of a running pipeline, whatever its input. Its JSON tags are stored names.
type writerAnnouncement struct {
	// Process is a status.Report that has only the fields that identify the process.
	Process json.RawMessage `json:"process"`
	Root    string          `json:"root"`
	Tables  []string        `json:"tables"`
}

// AnnounceWriter keeps the result of listTables in the state store for FindWriter, until ctx is canceled. The
// announcement is advisory, so errors are ignored: a writer also stops at its next commit to a dropped table.
func (w *Warehouse) AnnounceWriter(ctx context.Context, listTables func() []TableName) {
	key := writerKeyPrefix + uuid.New().String()
	var announcedTables []string
	var announcedAt time.Time
	for retry.Sleep(ctx, writerPollInterval) == nil {
		var tables []string
		for _, name := range listTables() {
			tables = append(tables, name.String())
		}
		slices.Sort(tables)
		tables = slices.Compact(tables)
		if slices.Equal(tables, announcedTables) && time.Since(announcedAt) < status.HeartbeatInterval {
			continue
		}
		if announcedAt.IsZero() {
			w.removeStaleAnnouncements(ctx)
		}
		announcedAt = time.Now()
		processJSON, _ := json.Marshal(status.NewRunning()) // Marshal cannot fail for these types.
		encoded, _ := json.Marshal(writerAnnouncement{Process: processJSON, Root: w.root, Tables: tables})
		if _, err := w.StateStore().Put(ctx, key, encoded, new(writerTTL), true); err == nil {
			announcedTables = tables
		}
	}
	if !announcedAt.IsZero() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawalTimeout)
		defer cancel()
		_ = w.StateStore().Delete(ctx, key)
	}
}

// parseAnnouncement returns the process and its tables. The process is not Running if it has exited, or if it writes
// the warehouse of which this one is a copy.
func (w *Warehouse) parseAnnouncement(encoded []byte) (process status.Report, tables []string) {
	var announcement writerAnnouncement
	if json.Unmarshal(encoded, &announcement) != nil || !isSameDirectory(announcement.Root, w.root) {
		return process, nil
	}
	process, _ = status.Parse(announcement.Process)
	return process, announcement.Tables
}

// removeStaleAnnouncements deletes the announcements of killed processes.
func (w *Warehouse) removeStaleAnnouncements(ctx context.Context) {
	entries, _ := w.StateStore().List(ctx, writerKeyPrefix)
	for key, encoded := range entries {
		if process, _ := w.parseAnnouncement(encoded); !process.Running {
			_ = w.StateStore().Delete(ctx, key)
		}
	}
}

// FindWriter returns the running process that has announced the table name, or nil.
func (w *Warehouse) FindWriter(ctx context.Context, name TableName) (*status.Report, error) {
	entries, err := w.StateStore().List(ctx, writerKeyPrefix)
	for _, encoded := range entries {
		if process, tables := w.parseAnnouncement(encoded); process.Running && slices.Contains(tables, name.String()) {
			return &process, nil
		}
	}
	return nil, err
}
