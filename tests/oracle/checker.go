package oracle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

const watermarkKey = "kyma.watermark"

// CommitChecker checks that each Iceberg snapshot of a current-state table has exactly the rows that were current in
// the history at the snapshot's watermark. It compares the rows' keys, LSNs and operations.
//
// The history's metadata retains few snapshots, but the manifest list of an expired one stays in its directory for at
// least 5 minutes and names its parent. CommitChecker follows that chain, and reads each commit's files at once. So a
// test must call CheckNewCommits at shorter intervals than that, and before a purge.
type CommitChecker struct {
	// Commits has the checked snapshots, oldest first.
	Commits []Commit
	// ChecksExpiredSnapshots also checks the snapshots that have expired since the previous call. Their files must
	// exist. They have no summary, so their rows must match the history at a watermark between their neighbors'.
	ChecksExpiredSnapshots bool

	name      warehouse.TableName
	manifests manifestCache
	deletes   deleteCache

	// historyCommits has the history up to historySequence. model has the rows of the first modeledCount of them.
	historyCommits  []historyCommit
	historySequence int64
	isExtentRead    map[string]bool
	model           *stateModel
	modeledCount    int

	// tableUUID and checkedSequence identify the last checked snapshot. rowsByDataFile has the rows of its files.
	tableUUID       string
	checkedSequence int64
	rowsByDataFile  map[string][]rowVersion
}

// Commit describes an Iceberg snapshot of a current-state table.
type Commit struct {
	Sequence, Watermark int64
	// RowCount is the number of live rows, and DeletedCount the number of rows that delete files remove.
	RowCount, DeletedCount int
}

type historyCommit struct {
	sequence int64
	rows     []rowVersion
}

// NewCommitChecker returns the checker of one table.
func NewCommitChecker(name warehouse.TableName) *CommitChecker {
	return &CommitChecker{
		name:         name,
		manifests:    manifestCache{},
		deletes:      deleteCache{},
		model:        newStateModel(),
		isExtentRead: map[string]bool{},
	}
}

// Fork returns a checker that has read the same history as c, and has checked no commit.
func (c *CommitChecker) Fork() *CommitChecker {
	fork := NewCommitChecker(c.name)
	fork.historyCommits = slices.Clone(c.historyCommits)
	fork.historySequence = c.historySequence
	fork.isExtentRead = maps.Clone(c.isExtentRead)
	return fork
}

// CheckNewCommits checks the retained snapshots that an earlier call has not checked. The table need not exist, and a
// pipeline may be writing it.
func (c *CommitChecker) CheckNewCommits(ctx context.Context, store *warehouse.Warehouse) error {
	// The history is loaded second, so that it is at or after every watermark.
	table, err := loadIcebergTable(func() (*warehouse.Table, error) { return store.LoadCurrentTable(ctx, c.name) })
	if err != nil && !errors.Is(err, warehouse.ErrNoTable) {
		return err
	}
	history, err := loadIcebergTable(func() (*warehouse.Table, error) { return store.LoadTable(ctx, c.name) })
	if table == nil && errors.Is(err, warehouse.ErrNoTable) {
		return nil
	}
	if err == nil {
		err = c.readHistoryCommits(history)
	}
	if err != nil || table == nil {
		return err
	}
	if table.UUID != c.tableUUID {
		c.tableUUID = table.UUID
		c.checkedSequence = 0
	}
	snapshots, err := c.listNewSnapshots(table)
	if err != nil {
		return err
	}
	for _, snapshot := range snapshots {
		if err := c.checkSnapshot(table, snapshot); err != nil {
			return fmt.Errorf("%s at sequence number %d (%s, watermark %s): %w",
				c.name, snapshot.Sequence, snapshot.Summary["operation"], snapshot.Summary[watermarkKey], err)
		}
		c.checkedSequence = snapshot.Sequence
	}
	return nil
}

// listNewSnapshots returns the snapshots of a current-state table after checkedSequence, oldest first.
func (c *CommitChecker) listNewSnapshots(table *icebergTable) (snapshots []*icebergSnapshot, err error) {
	if c.ChecksExpiredSnapshots {
		snapshots, err = table.listAncestors(c.checkedSequence)
		slices.Reverse(snapshots)
		return snapshots, err
	}
	for _, snapshot := range table.Snapshots {
		if snapshot.Sequence > c.checkedSequence {
			snapshots = append(snapshots, &snapshot)
		}
	}
	return snapshots, nil
}

// readHistoryCommits appends to historyCommits the rows of the files that each new snapshot of history added.
func (c *CommitChecker) readHistoryCommits(history *icebergTable) error {
	snapshots, err := history.listAncestors(c.historySequence)
	if err != nil {
		return err
	}
	for _, snapshot := range slices.Backward(snapshots) {
		err := c.readHistoryCommit(history, snapshot)
		// Orphan file removal can have deleted some files of an expired snapshot. A later one has the same rows.
		isExpired := snapshot.Summary == nil
		if err != nil && (!isExpired || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

// readHistoryCommit does not change the checker's history if it fails.
func (c *CommitChecker) readHistoryCommit(history *icebergTable, snapshot *icebergSnapshot) error {
	files, err := c.manifests.listLiveFiles(history, snapshot)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file liveFile) bool { return c.isExtentRead[file.Location] })
	commit := historyCommit{sequence: snapshot.Sequence}
	for _, file := range files {
		rows, err := history.readRowVersions(file.contentFile)
		if err != nil {
			return err
		}
		commit.rows = append(commit.rows, rows...)
	}
	for _, file := range files {
		c.isExtentRead[file.Location] = true
	}
	c.historyCommits = append(c.historyCommits, commit)
	c.historySequence = snapshot.Sequence
	return nil
}

// listAncestors returns the current snapshot and its ancestors after baseSequence, newest first. The result ends early
// at a snapshot whose manifest list has been deleted.
func (t *icebergTable) listAncestors(baseSequence int64) ([]*icebergSnapshot, error) {
	files, err := t.files.ListFiles()
	if err != nil {
		return nil, err
	}
	manifestListsByID := map[string]string{}
	for _, file := range files {
		if suffix, isManifestList := strings.CutPrefix(file.Name(), "snap-"); isManifestList {
			id, _, _ := strings.Cut(suffix, "-")
			manifestListsByID[id] = file.Location
		}
	}
	var ancestors []*icebergSnapshot
	for id := t.CurrentSnapshotID; ; {
		snapshot := t.findSnapshot(id)
		if manifestList := manifestListsByID[strconv.FormatInt(id, 10)]; snapshot == nil && manifestList != "" {
			if snapshot, err = t.readExpiredSnapshot(manifestList); err != nil {
				return nil, err
			}
		}
		if snapshot == nil || snapshot.Sequence <= baseSequence {
			return ancestors, nil
		}
		ancestors = append(ancestors, snapshot)
		id = snapshot.ParentID
	}
}

func (c *CommitChecker) checkSnapshot(table *icebergTable, snapshot *icebergSnapshot) error {
	commit := Commit{Sequence: snapshot.Sequence}
	files, err := c.manifests.listLiveFiles(table, snapshot)
	if err != nil {
		return err
	}
	deletedPositions, err := c.deletes.resolveDeletes(table, files)
	if err != nil {
		return err
	}
	var liveRows []rowVersion
	rowsByDataFile := map[string][]rowVersion{}
	for _, file := range files {
		if file.Content != contentData {
			continue
		}
		rows, isCached := c.rowsByDataFile[file.Location]
		if !isCached {
			if rows, err = table.readRowVersions(file.contentFile); err != nil {
				return err
			}
		}
		rowsByDataFile[file.Location] = rows
		liveRows = appendLiveRows(liveRows, rows, deletedPositions[file.Location])
		commit.DeletedCount += int(deletedPositions[file.Location].GetCardinality())
	}
	c.rowsByDataFile = rowsByDataFile
	commit.RowCount = len(liveRows)
	if isExpired := snapshot.Summary == nil; isExpired {
		commit.Watermark, err = c.findWatermark(liveRows)
	} else if commit.Watermark, err = strconv.ParseInt(snapshot.Summary[watermarkKey], 10, 64); err != nil {
		return fmt.Errorf("%s: %w", watermarkKey, err)
	} else if err = c.advanceModel(commit.Watermark); err == nil {
		err = c.model.compareRows(liveRows)
	}
	c.Commits = append(c.Commits, commit)
	return err
}

// findWatermark advances the model to the first watermark, from that of the previous commit on, that has liveRows.
func (c *CommitChecker) findWatermark(liveRows []rowVersion) (watermark int64, _ error) {
	if len(c.Commits) > 0 {
		watermark = c.Commits[len(c.Commits)-1].Watermark
	}
	for ; c.advanceModel(watermark) == nil; watermark++ {
		if c.model.compareRows(liveRows) == nil {
			return watermark, nil
		}
	}
	return 0, errors.New("the rows of this expired snapshot match the history at no watermark")
}

func (c *CommitChecker) advanceModel(watermark int64) error {
	if watermark > c.historySequence {
		return fmt.Errorf("the watermark is above the history's sequence number %d", c.historySequence)
	}
	if len(c.Commits) > 0 && watermark < c.Commits[len(c.Commits)-1].Watermark {
		return fmt.Errorf("the watermark is below the previous one, %d", c.Commits[len(c.Commits)-1].Watermark)
	}
	for c.modeledCount < len(c.historyCommits) && c.historyCommits[c.modeledCount].sequence <= watermark {
		for _, row := range c.historyCommits[c.modeledCount].rows {
			c.model.addRow(row)
		}
		c.modeledCount++
	}
	return nil
}
