package warehouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/schema"
)

// predecessorProperty marks a history that a reset has created. Its value is a Predecessor.
const predecessorProperty = "kyma.predecessor"

// Predecessor is the archived history that has a table's current state while its new history awaits snapshots. Its
// JSON tags are stored names.
type Predecessor struct {
	Name string `json:"name"`
	// IncompleteName is a later archived history that was reset while it awaited snapshots, or "".
	IncompleteName string `json:"incomplete_name,omitempty"`
	// HighWaterMarks bounds the rows of the archived histories. A snapshot must supersede all of them.
	HighWaterMarks map[string]HighWaterMark `json:"high_water_marks"`
}

// GetPredecessor returns the zero value unless a reset has created t.
func (t *Table) GetPredecessor() (predecessor Predecessor) {
	_ = json.Unmarshal([]byte(t.Property(predecessorProperty)), &predecessor)
	return predecessor
}

// LoadPreviousHistory loads the archived history that t replaced. If that one was incomplete and has been dropped, it
// loads the Predecessor of t. It returns ErrNoTable if that has been dropped too.
func (t *Table) LoadPreviousHistory() (*Table, error) {
	predecessor := t.GetPredecessor()
	if predecessor.IncompleteName != "" {
		if archive, err := t.loadArchivedHistory(predecessor.IncompleteName); !errors.Is(err, ErrNoTable) {
			return archive, err
		}
	}
	return t.loadArchivedHistory(predecessor.Name)
}

// loadArchivedHistory returns ErrNoTable only if the history has been dropped, and not if its metadata file is lost.
func (t *Table) loadArchivedHistory(qualifiedName string) (*Table, error) {
	name, _ := ParseTableName(qualifiedName)
	archive, err := t.warehouse.LoadTable(t.ctx, name)
	if errors.Is(err, ErrNoTable) {
		return nil, cmp.Or(t.warehouse.checkHistoryAbsent(t.ctx, name), err)
	}
	return archive, err
}

// ListAwaitedSnapshots returns the namespaces of which t needs a snapshot before it replaces its Predecessor.
func (t *Table) ListAwaitedSnapshots() []string { return t.getSuccessorSchema().AwaitedSnapshots }

// GetResetFinishTime returns the time at which resync --finish-reset made t replace its Predecessor, or zero.
func (t *Table) GetResetFinishTime() time.Time {
	if unixMillis := t.getSuccessorSchema().ResetFinishedMillis; unixMillis != 0 {
		return time.UnixMilli(unixMillis)
	}
	return time.Time{}
}

// getSuccessorSchema returns the stored schema of t if a reset has created t, and otherwise an empty schema.
func (t *Table) getSuccessorSchema() *schema.Schema {
	if t.Property(predecessorProperty) == "" {
		return &schema.Schema{}
	}
	tableSchema, err := t.StoredSchema()
	if err != nil {
		return &schema.Schema{} // Every reader and writer reports that error.
	}
	return tableSchema
}

// writeSuccessorProperties adds the properties of the history that follows t, which is archived as archiveName.
func (t *Table) writeSuccessorProperties(archiveName TableName, properties iceberg.Properties) error {
	tableSchema, err := t.StoredSchema()
	if err != nil {
		return err
	}
	namespaces := tableSchema.ListSourceNamespaces()
	predecessor := Predecessor{
		Name: archiveName.String(), HighWaterMarks: t.getHighWaterMarks(t.Property(highWaterProperty), namespaces),
	}
	earlierPredecessor := t.GetPredecessor()
	if len(tableSchema.AwaitedSnapshots) > 0 { // t never had the current state.
		predecessor.Name = earlierPredecessor.Name
		predecessor.IncompleteName = archiveName.String()
	}
	for namespace, mark := range earlierPredecessor.HighWaterMarks {
		predecessor.HighWaterMarks[namespace] = mark.Merge(predecessor.HighWaterMarks[namespace])
	}
	predecessorJSON, _ := json.Marshal(predecessor) // Every member is serializable.
	properties[predecessorProperty] = string(predecessorJSON)
	properties[schemaProperty] = schema.NewAfterReset(namespaces).String()
	// The current-state table retains its layout if a process without the pipeline's config rebuilds it.
	if options := t.Property(TableOptionsProperty); options != "" {
		properties[TableOptionsProperty] = options
	}
	return nil
}

// LoadHistories returns the latest history of the table name, and the history that has its current state. They differ
// while the former awaits snapshots. If a reset has not yet created the former, both are the archived history.
func (w *Warehouse) LoadHistories(ctx context.Context, name TableName) (latest, effective *Table, err error) {
	latest, err = w.LoadTable(ctx, name)
	if errors.Is(err, ErrNoTable) || errors.Is(err, table.ErrCommitFailed) { // See ResumeReset.
		record, _ := w.readResetRecord(ctx, name) // A reader may lack access to the state.
		if record == nil {
			return nil, nil, err
		}
		if !record.IsFinished {
			latest, err = w.loadArchive(ctx, name, record.ResetAt)
		}
		if errors.Is(err, ErrNoTable) { // The reset may have finished since the first load.
			latest, err = w.LoadTable(ctx, name)
		}
	}
	if err != nil || len(latest.ListAwaitedSnapshots()) == 0 {
		return latest, latest, err
	}
	effective, err = latest.loadArchivedHistory(latest.GetPredecessor().Name)
	if errors.Is(err, ErrNoTable) {
		return latest, latest, nil
	}
	return latest, effective, err
}

// AppendResetTables appends to a listing of tables those that it lacks because a reset has renamed their history, and
// has not yet created the next one.
func (w *Warehouse) AppendResetTables(ctx context.Context, names []TableName) []TableName {
	for _, name := range names {
		origin := name.TrimArchiveSuffix()
		if origin == name || slices.Contains(names, origin) {
			continue
		}
		if _, _, err := w.LoadHistories(ctx, origin); err == nil {
			names = append(names, origin)
		}
	}
	return names
}
