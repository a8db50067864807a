package writer

import (
	"strconv"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// currentTableObserver logs the events of a Sink's materializers, and schedules maintenance after their commits.
type currentTableObserver struct{ sink *Sink }

func (o currentTableObserver) OnRebuild(name warehouse.TableName, reason string, isNew bool) {
	if !isNew {
		o.sink.Log.Warnf("Rebuilding the current-state table %s from its history, because %s.", name, reason)
	}
}

func (o currentTableObserver) OnApply(history *warehouse.Version, result materializer.Result) {
	for _, term := range result.IgnoredTerms {
		logTerm := o.sink.Log.Warnf
		if term.IsInvalid {
			logTerm = o.sink.Log.Errorf
		}
		logTerm("In table_options of %s, %s.%s The table is written without that term, and is rebuilt when it applies.",
			history.Name, term.Reason, term.Hint)
	}
	if result.IsCommitted {
		o.sink.scheduler.NotifyCurrentCommit(history.Name)
	}
}

func (o currentTableObserver) OnError(name warehouse.TableName, err error) {
	err = fatal.PrefixCause("cannot update the current-state table "+name.String(), err)
	if fatal.IsFatal(err) && o.sink.OnFatalError != nil {
		o.sink.OnFatalError(err)
	} else {
		o.sink.Log.Errorf("%v. The history has every change. Retrying.", err)
	}
}

// ListCurrentTables returns the status of the current-state tables that s maintains.
func (s *Sink) ListCurrentTables() []status.CurrentTable {
	if s.materializers == nil {
		return nil
	}
	return s.materializers.ListStatuses()
}

// recordCurrentTableVersion stores in commit whether the history has a current-state table, so that compact and other
// pipelines can maintain it.
func (c *tableCommitter) recordCurrentTableVersion(version *warehouse.Version, commit *warehouse.Commit) {
	commit.Properties[warehouse.CurrentTableProperty] = ""
	if c.sink.CurrentTableVersion > 0 {
		commit.Properties[warehouse.CurrentTableProperty] = strconv.Itoa(c.sink.CurrentTableVersion)
	} else if version.GetCurrentTableVersion() > 0 {
		c.sink.Log.Warnf("This pipeline has current_table: false, so it does not update the current-state table %s. "+
			"Drop that table, or other engines will read outdated rows.", c.tableName)
	}
}
