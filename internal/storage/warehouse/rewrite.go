package warehouse

import (
	"context"
	"errors"
	"uuid"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
)

// maxCommitAttempts is the number of conflicts after which a maintenance commit fails with ErrConflict.
const maxCommitAttempts = 50

// BeginRewrite starts a commit whose extents replace replacedExtents. isLossless means that the new extents will
// contain the same rows.
func (t *Table) BeginRewrite(replacedExtents []Extent, isLossless bool) (*Commit, error) {
	tableSchema, err := t.StoredSchema()
	if err != nil {
		return nil, err
	}
	commit := &Commit{
		baseTable: t, icebergSchema: t.icebergTable.Schema(), Properties: map[string]string{},
		replacedExtents: replacedExtents, isLossless: isLossless,
	}
	commit.Columns, err = t.ResolveColumns(tableSchema)
	return commit, err
}

// AddPendingExtent is AddExtent for rows of a rewrite that the materializer must apply again. The extent gets the
// sequence number of the commit.
func (c *Commit) AddPendingExtent(write ParquetWriteFunc) error {
	_, err := c.addExtentFile(ExtentPrefix+uuid.NewV7().String(), write)
	return err
}

// CommitRewrite finishes a rewrite on the latest version. It returns ErrConflict if that version lacks a replaced
// extent. checkVersion, which may be nil, can also reject the version.
func (h *Head) CommitRewrite(ctx context.Context, commit *Commit, checkVersion func(*Version) error) error {
	getValidBase := func() (*Table, error) {
		version, err := h.GetVersion(false)
		if err != nil {
			return nil, err
		}
		if err := version.CheckRowLossRecorded(); err != nil {
			return nil, err
		}
		if len(SubtractExtents(commit.replacedExtents, version.LiveExtents)) > 0 {
			err = ErrConflict
		} else if checkVersion != nil {
			err = checkVersion(version)
		}
		return version.Table, err
	}
	commit.countBaseRows = h.countLiveRows
	attemptCount := 0
	backOff := retry.NewConflictBackOff()
	commit.PrepareRetry = func(cause error) (*Table, error) {
		attemptCount++
		if !errors.Is(cause, ErrConflict) || attemptCount == maxCommitAttempts {
			return nil, cause
		}
		if err := retry.Wait(ctx, backOff); err != nil {
			return nil, err
		}
		h.InvalidateVersion()
		return getValidBase()
	}
	latestTable, err := getValidBase()
	if err == nil {
		err = commit.rebaseOnto(latestTable)
	}
	if err != nil {
		commit.Abort()
		return err
	}
	latestTable, err = commit.commitWithRetries(ctx, func() error { return commit.stageRewrite(ctx) })
	if err = h.applyCommitResult(commit, latestTable, err); err != nil {
		return err
	}
	return latestTable.WriteVersionHint()
}

func (c *Commit) stageRewrite(ctx context.Context) error {
	replacedFiles := make([]iceberg.DataFile, len(c.replacedExtents))
	for i, replacedExtent := range c.replacedExtents { // iceberg-go identifies a data file by its location.
		builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData,
			replacedExtent.Location, iceberg.ParquetFile, nil, nil, nil, replacedExtent.RowCount, replacedExtent.Size)
		if err != nil {
			return err
		}
		replacedFiles[i] = builder.Build()
	}
	c.txn = c.baseTable.icebergTable.NewTransaction()
	summary := c.baseTable.copySummaryProperties(phaseKey, maxLSNKey)
	if !c.isLossless {
		return c.stageOverwrite(ctx, replacedFiles, summary)
	}
	result := table.CompactionGroupResult{OldDataFiles: replacedFiles, NewDataFiles: c.dataFiles}
	err := c.txn.NewRewrite(summary).ApplyResult(result).Commit(ctx)
	// The rewrite adds a name mapping, which extents do not need because they have field IDs.
	if err == nil && c.baseTable.Property(table.DefaultNameMappingKey) == "" {
		err = c.txn.RemoveProperties([]string{table.DefaultNameMappingKey})
	}
	return err
}
