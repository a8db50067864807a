package materializer

import (
	"context"

	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// SelectLatestRows returns files, which are extents of history, with every row deleted that is not current among their
// remaining rows. truncateLSNs has the latest of the remaining truncate records of each namespace. The rows of
// incomplete snapshots count, as they do in a ReadPlan.
func SelectLatestRows(
	ctx context.Context, history *warehouse.Version, files []*warehouse.DataFile, truncateLSNs map[string]string,
) ([]*warehouse.DataFile, error) {
	rowVisibility := &visibility{truncateLSNs: truncateLSNs, includesIncomplete: true}
	pass := &applyPass{ctx: ctx, history: history, visibility: rowVisibility}
	defer pass.keys.Close()
	for _, file := range files {
		if rowVisibility.mayHaveVisibleRows(file.Extent) {
			pass.sources = append(pass.sources, &source{Extent: file.Extent, excludedRows: file.DeletedRows.Union(nil)})
		}
	}
	pass.pendingCount = len(pass.sources)
	for _, step := range []func() error{
		pass.indexPendingRows, pass.keys.Flush, pass.findDuplicateKeys, pass.excludeSupersededRows,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return pass.listPendingFiles(), nil
}
