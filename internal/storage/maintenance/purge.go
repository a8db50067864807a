package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"uuid"

	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// relayedDeletesProperty is set once a table has received a tombstone that did not come directly from mongo_cdc. A
// checkpoint is then not a valid low watermark, because it may belong to the pipeline that produces the Kafka topic.
const relayedDeletesProperty = "kyma.relayed-deletes"

// RecordRelayedDeletes records in commit that some of its tombstones were relayed through another system.
func RecordRelayedDeletes(commit *warehouse.Commit) {
	commit.Properties[relayedDeletesProperty] = "true"
}

// LowWatermarkLoader reads the checkpoints. The returned function gives a namespace's low watermark: the LSN up to
// which every change is committed and no snapshot can send further rows. It gives "" if that LSN is unknown.
type LowWatermarkLoader func(context.Context, kvstore.Store) (func(namespace string) string, error)

// planLatestPurge plans a purge of the latest version.
func (t *tableMaintainer) planLatestPurge(
	ctx context.Context, scope purgeScope, loadLowWatermarks LowWatermarkLoader,
) (*warehouse.Version, *purgePlan, error) {
	// A checkpoint is saved after its commits, so a version that is loaded later has every row that it covers.
	getLowWatermark, err := loadLowWatermarks(ctx, t.state)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the checkpoints: %w", err)
	}
	version, err := t.loadLatestVersion()
	if err != nil {
		return nil, nil, err
	}
	if scope.resetAt, err = findResetTime(ctx, t.store, version.Table); err != nil {
		return nil, nil, err
	}
	plan, err := planPurge(ctx, version, scope, getLowWatermark)
	return version, plan, err
}

// purgeRows removes the superseded rows in one commit, so that no tombstone is removed before the rows that it
// supersedes. It then expires the Iceberg snapshots that still reference those rows. catchUp must bring the
// current-state table up to the planned version.
func (t *tableMaintainer) purgeRows(
	ctx context.Context, retention time.Duration, loadLowWatermarks LowWatermarkLoader,
	catchUp func(context.Context, *warehouse.Version) error,
) (plan *purgePlan, err error) {
	err = t.retryOnConflict(ctx, func() (err error) {
		var version *warehouse.Version
		version, plan, err = t.planLatestPurge(ctx, purgeScope{retention: retention}, loadLowWatermarks)
		if err != nil || plan.RowCount() == 0 {
			return err
		}
		if err := catchUp(ctx, version); err != nil {
			return err
		}
		purgedUntil := time.UnixMilli(min(plan.cutoffMillis, time.Now().UnixMilli()))
		return t.executePurge(ctx, version, plan, uuid.New().String(), warehouse.Removals{PurgedUntil: purgedUntil})
	})
	if err != nil {
		return nil, err
	}
	version, err := t.getCurrentVersion()
	if err == nil && version.IsGCEnabled() && version.HasOverwriteSnapshot() {
		_, err = t.commitFence(ctx, true)
	}
	return plan, err
}

// listReplacedExtents returns the extents of the planned version that have a purged row.
func (p *purgePlan) listReplacedExtents(version *warehouse.Version) (replacedExtents []warehouse.Extent) {
	for i, extentInfo := range version.LiveExtents {
		if p.purgedRowCounts[i] > 0 {
			replacedExtents = append(replacedExtents, extentInfo)
		}
	}
	return replacedExtents
}

func (t *tableMaintainer) executePurge(
	ctx context.Context, version *warehouse.Version, plan *purgePlan, purgeID string, removals warehouse.Removals,
) error {
	commit, err := version.BeginRewrite(plan.listReplacedExtents(version), false)
	if err != nil {
		return err
	}
	for i, extentInfo := range version.LiveExtents {
		if plan.purgedRowCounts[i] == 0 || plan.purgedRowCounts[i] == extentInfo.RowCount {
			continue
		}
		if err := rewriteExtents(ctx, version, commit, plan.purgedRows[i], extentInfo); err != nil {
			commit.Abort()
			return err
		}
	}
	encodedState, _ := json.Marshal(plan.state) // Marshal cannot fail for this type.
	commit.Properties[warehouse.PurgeStateProperty] = string(encodedState)
	commit.Properties[purgeIDProperty] = purgeID
	commit.RaisePurgedSequence()
	commit.RecordRemovals(removals)
	return t.runWithHeadLock(func() error {
		return t.head.CommitRewrite(ctx, commit, func(laterVersion *warehouse.Version) error {
			return plan.checkConcurrentRows(version, laterVersion)
		})
	})
}

// checkConcurrentRows returns ErrConflict if laterVersion added a row that a purge watermark covers, such as a row of
// an old dump. A tombstone that the plan removes may supersede that row.
func (p *purgePlan) checkConcurrentRows(plannedVersion, laterVersion *warehouse.Version) error {
	var overlappingExtents []warehouse.Extent
	for _, extentInfo := range warehouse.SubtractExtents(laterVersion.LiveExtents, plannedVersion.LiveExtents) {
		if p.TombstoneCount > 0 && p.state.MayHavePurged([]byte(extentInfo.MinLSN), false) {
			overlappingExtents = append(overlappingExtents, extentInfo)
		}
	}
	hasCoveredRow := false
	err := scanFromLSN(laterVersion, overlappingExtents, "", func(row *extent.Row) {
		hasCoveredRow = hasCoveredRow || p.state.Watermarks[row.Namespace].coversLSN(row.LSN)
	})
	if hasCoveredRow {
		return warehouse.ErrConflict
	}
	return err
}

// checkPurgeAllowed returns an error if the table is configured to retain old files.
func checkPurgeAllowed(table *warehouse.Table) error {
	for _, name := range table.GetRefsBySnapshot() {
		return fmt.Errorf("the Iceberg tag or branch %q would retain the purged rows: remove it first", name)
	}
	if !table.IsGCEnabled() {
		return errors.New("the table property gc.enabled is false, which forbids removing files: set it to true first")
	}
	return nil
}

// eraseUnreferencedFiles deletes every file that only earlier versions reference, without a grace period.
func (t *tableMaintainer) eraseUnreferencedFiles(ctx context.Context) (OrphanCounts, error) {
	return t.expireAndRemoveOrphans(ctx, MinDuration)
}

// expireAndRemoveOrphans removes the references of all earlier versions, and then removes orphan files.
func (t *tableMaintainer) expireAndRemoveOrphans(ctx context.Context, gracePeriod time.Duration) (OrphanCounts, error) {
	if _, err := t.commitFence(ctx, true); err != nil {
		return OrphanCounts{}, err
	}
	if err := t.runWithHeadLock(func() error { return t.head.TruncateMetadataLog(ctx) }); err != nil {
		return OrphanCounts{}, err
	}
	return t.removeOrphans(ctx, gracePeriod)
}
