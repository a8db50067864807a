package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"uuid"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
)

// Commit is a commit in progress. Readers see none of its changes before Finish.
//
// An attempt that fails with ErrConflict was not applied. After any other error, it may have been applied or may still
// be in flight. It is then retried only on the same table state, which can have at most one successor, and Abort does
// not delete its files.
type Commit struct {
	// Columns are the typed columns of the extents.
	Columns []extent.Column
	// Properties are set on the table.
	Properties map[string]string
	// HighWaterMarks bounds the LSNs of the added rows, by namespace.
	HighWaterMarks map[string]HighWaterMark
	// ValueCounts counts the values of the added rows.
	ValueCounts schema.Counts
	// PrepareRetry, if set, is called after a failed attempt. It returns the latest state of the table, if it has
	// loaded one. It returns an error unless the same extents are to be committed on that state.
	PrepareRetry func(cause error) (*Table, error)

	baseTable *Table
	// txn has the new columns staged. It is nil after an attempt.
	txn *table.Transaction
	// fastAppend is the snapshot of the current attempt, unless that is staged in txn.
	fastAppend      *table.Snapshot
	icebergSchema   *iceberg.Schema
	replacedExtents []Extent
	// isLossless is true if the new extents contain all rows of replacedExtents.
	isLossless bool
	// isOutcomeUnknown is true if a failed attempt may still be applied.
	isOutcomeUnknown bool
	// mayBeCommitted is true if an attempt that reported a conflict may have been applied.
	mayBeCommitted bool
	// countBaseRows returns the row count of baseTable, from which the commit computes the new rowWatermark.
	countBaseRows func() int64

	mu        sync.Mutex
	dataFiles []iceberg.DataFile
}

// BeginAppend starts a commit that gives the table the typed columns of newSchema. It migrates a table of format 1.
func (t *Table) BeginAppend(newSchema *schema.Schema) (commit *Commit, err error) {
	commit = &Commit{baseTable: t, Properties: map[string]string{}}
	if commit.txn, commit.icebergSchema, err = t.stageSchemaUpdate(newSchema); err != nil {
		return nil, err
	}
	if t.isFormat1() {
		counts, err := t.ValueCounts()
		if err != nil {
			return nil, err
		}
		commit.Properties[countsProperty] = counts.String()
	}
	commit.Columns, err = resolveColumns(t.Name, newSchema, commit.icebergSchema)
	return commit, err
}

// AddExtent writes one durable extent with the rows that writeRows adds. It is safe for concurrent use.
func (c *Commit) AddExtent(writeRows func(*extent.Writer) error) (Extent, error) {
	name := ExtentPrefix + uuid.NewV7().String()
	if len(c.replacedExtents) > 0 { // See rewrittenExtentPattern.
		compareSequences := func(a, b Extent) int { return cmp.Compare(a.Sequence, b.Sequence) }
		name += fmt.Sprint("-s", slices.MaxFunc(c.replacedExtents, compareSequences).Sequence)
	}
	return c.addExtentFile(name, func(output io.Writer) (*metadata.FileMetaData, int64, error) {
		extentWriter := extent.NewWriter(output, c.Columns)
		if err := writeRows(extentWriter); err != nil {
			return nil, 0, err
		}
		return extentWriter.Close()
	})
}

func (c *Commit) addExtentFile(name string, write ParquetWriteFunc) (Extent, error) {
	args := table.DataFileArgs{
		Schema: c.icebergSchema, Content: iceberg.EntryContentData,
		Properties: maps.Clone(c.baseTable.icebergTable.Properties()),
		FilePath:   c.baseTable.icebergTable.Location() + "/data/" + name + ".parquet",
	}
	dataFile, err := c.baseTable.writeParquetFile(args, write)
	if err != nil {
		return Extent{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dataFiles = append(c.dataFiles, dataFile)
	return newExtent(dataFile), nil
}

// writeParquetFile durably writes args.FilePath, and returns its manifest entry. It modifies args.Properties.
func (t *Table) writeParquetFile(args table.DataFileArgs, write ParquetWriteFunc) (iceberg.DataFile, error) {
	output, err := t.store.Create(t.ctx, args.FilePath)
	if err != nil {
		return nil, err
	}
	footer, size, err := write(output)
	var dataFile iceberg.DataFile
	if err = errors.Join(err, output.Close()); err == nil {
		args.Format = iceberg.ParquetFile
		args.Metadata = footer
		args.FileSize = size
		for _, columnName := range extent.FindUnboundedColumns(footer) {
			args.Properties[table.MetricsModeColumnConfPrefix+"."+columnName] = "counts"
		}
		dataFile, err = table.DataFileFromMetadata(args)
	}
	if err != nil {
		_ = t.store.Remove(t.ctx, args.FilePath)
	}
	return dataFile, err
}

// Abort deletes the extents of the commit, unless the table may reference them.
func (c *Commit) Abort() {
	if c.isOutcomeUnknown || c.mayBeCommitted {
		return
	}
	for _, dataFile := range c.dataFiles {
		// Orphan file removal deletes a file that remains.
		_ = c.baseTable.store.Remove(c.baseTable.ctx, dataFile.FilePath())
	}
}

// Finish durably commits the extents and newSchema. After an error, the commit may or may not have been applied.
func (c *Commit) Finish(ctx context.Context, newSchema *schema.Schema, summary map[string]string) (*Table, error) {
	c.Properties[schemaProperty] = newSchema.String()
	c.Properties[formatProperty] = tableFormatVersion
	return c.commitWithRetries(ctx, func() (err error) {
		if c.txn == nil {
			if c.txn, _, err = c.baseTable.stageSchemaUpdate(newSchema); err != nil {
				return err
			}
		}
		if c.fastAppend, err = c.writeFastAppend(summary); c.fastAppend != nil || err != nil {
			return err
		}
		return c.stageAppend(ctx, summary)
	})
}

func (c *Commit) commitWithRetries(ctx context.Context, stageChanges func() error) (*Table, error) {
	for {
		committedTable, err := c.attemptCommit(ctx, stageChanges)
		if err == nil {
			return committedTable, nil
		}
		if c.PrepareRetry != nil {
			var latestTable *Table
			latestTable, err = c.PrepareRetry(err)
			// A conflict is confirmed by the absence of the commit's snapshot, which proves nothing if it may have
			// expired.
			c.mayBeCommitted = c.mayBeCommitted || latestTable == nil ||
				latestTable.isSnapshotExpired(c.baseTable.Sequence()+1)
			if err == nil {
				err = c.rebaseOnto(latestTable)
			}
		}
		if err != nil {
			c.Abort()
			return nil, err
		}
	}
}

// rebaseOnto makes latestTable the base of the commit. It returns ErrConflict if the extents are not valid for that
// state.
func (c *Commit) rebaseOnto(latestTable *Table) error {
	oldState, newState := c.baseTable.icebergTable, latestTable.icebergTable
	// The types and the counts that a migration stores describe the rows of its base.
	isMigration := c.replacedExtents == nil && c.baseTable.isFormat1()
	// An append needs an unchanged schema, because its new columns would otherwise get different field IDs.
	isCompatible := oldState.Metadata().TableUUID() == newState.Metadata().TableUUID() &&
		(latestTable.Sequence() == c.baseTable.Sequence() || (!c.isOutcomeUnknown && !isMigration)) &&
		latestTable.Property(fenceProperty) == c.baseTable.Property(fenceProperty) &&
		(c.replacedExtents != nil || oldState.Schema().ID == newState.Schema().ID)
	for key := range c.Properties {
		isCompatible = isCompatible && latestTable.Property(key) == c.baseTable.Property(key)
	}
	if !isCompatible {
		return ErrConflict
	}
	c.baseTable = latestTable
	c.txn = nil
	return nil
}

// getChangedProperties returns the table properties that the commit sets to a new value.
func (c *Commit) getChangedProperties() map[string]string {
	properties := maps.Clone(c.Properties)
	if !c.baseTable.IsGCEnabled() { // iceberg-go deletes old metadata files regardless of gc.enabled.
		properties[table.MetadataDeleteAfterCommitEnabledKey] = "false"
	}
	if c.countBaseRows != nil && !c.isLossless {
		rowCount := c.countBaseRows() - countRows(c.replacedExtents)
		for _, dataFile := range c.dataFiles {
			rowCount += dataFile.Count()
		}
		properties[watermarkProperty] = rowWatermark{sequence: c.baseTable.Sequence() + 1, rowCount: rowCount}.String()
	}
	if len(c.HighWaterMarks) > 0 {
		properties[highWaterProperty] = c.baseTable.mergeHighWaterMarks(c.HighWaterMarks)
	}
	if len(c.ValueCounts) > 0 {
		counts := schema.ParseCounts(cmp.Or(properties[countsProperty], c.baseTable.Property(countsProperty)))
		counts.Merge(c.ValueCounts)
		properties[countsProperty] = counts.String()
	}
	maps.DeleteFunc(properties, func(key, value string) bool { return c.baseTable.Property(key) == value })
	return properties
}

func (c *Commit) attemptCommit(ctx context.Context, stageChanges func() error) (*Table, error) {
	err := stageChanges()
	txn := c.txn
	c.txn = nil
	if err == nil {
		err = errors.Join(txn.SetProperties(c.getChangedProperties()), c.baseTable.expireSnapshots(txn))
	}
	if err != nil {
		return nil, err
	}
	newTable := new(*c.baseTable)
	if c.fastAppend != nil {
		newTable, err = c.baseTable.commitFastAppend(ctx, txn, c.fastAppend)
	} else {
		var icebergTable *table.Table
		icebergTable, err = txn.Commit(ctx)
		newTable.icebergTable = newIcebergState(icebergTable)
	}
	if err != nil {
		c.isOutcomeUnknown = c.isOutcomeUnknown || !errors.Is(err, ErrConflict)
		return nil, err
	}
	return newTable, nil
}
