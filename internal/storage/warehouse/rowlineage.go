package warehouse

import (
	"context"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// rowLineageVersion is the first Iceberg format version in which each snapshot assigns IDs to its new rows.
const rowLineageVersion = 3

func (t *Table) hasRowLineage() bool {
	return t.icebergTable.Metadata().FormatVersion() >= rowLineageVersion
}

// stageAppend stages a snapshot that adds the new extents. With row lineage it uses a row delta, whose files inherit
// their row IDs from the manifest list. AddDataFiles requires explicit IDs, which depend on the base of each attempt.
func (c *Commit) stageAppend(ctx context.Context, summary map[string]string) error {
	if !c.baseTable.hasRowLineage() || len(c.dataFiles) == 0 {
		return c.txn.AddDataFiles(ctx, c.dataFiles, summary, table.WithoutDuplicateCheck(),
			table.WithoutAutoNameMapping())
	}
	return c.txn.NewRowDelta(summary).AddRows(c.dataFiles...).Commit(ctx)
}

// stageOverwrite stages the replacement of replacedFiles with the new extents. ReplaceDataFiles also requires explicit
// row IDs, so with row lineage the same atomic commit adds the extents in a second snapshot.
func (c *Commit) stageOverwrite(
	ctx context.Context, replacedFiles []iceberg.DataFile, summary map[string]string,
) error {
	if !c.baseTable.hasRowLineage() {
		return c.txn.ReplaceDataFiles(ctx, replacedFiles, c.dataFiles, summary, table.WithoutAutoNameMapping())
	}
	if err := c.txn.ReplaceDataFiles(ctx, replacedFiles, nil, summary, table.WithoutAutoNameMapping()); err != nil {
		return err
	}
	return c.stageAppend(ctx, summary)
}

// reserveRowIDs sets the row lineage fields of snapshot, whose manifest list will have manifests. The first snapshot
// after an upgrade to rowLineageVersion assigns IDs to all existing rows.
func (t *Table) reserveRowIDs(snapshot *table.Snapshot, manifests []iceberg.ManifestFile) {
	var rowCount int64
	for _, manifest := range manifests {
		if manifest.ManifestContent() == iceberg.ManifestContentData && manifest.FirstRowID() == nil {
			rowCount += manifest.AddedRows() + manifest.ExistingRows()
		}
	}
	snapshot.FirstRowID = new(t.icebergTable.Metadata().NextRowID())
	snapshot.AddedRows = &rowCount
}
