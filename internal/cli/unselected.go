package cli

import (
	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
)

// markUnselectedCollections applies the config to the report of a stopped pipeline, which may have had another one.
func markUnselectedCollections(report *status.Report, sourceSelection *selection.Selection) {
	if report.Running {
		return
	}
	for i := range report.Collections {
		collection := &report.Collections[i]
		namespace := change.ParseNamespace(collection.Namespace)
		if !sourceSelection.NewFilter(namespace.Database).Matches(namespace.Collection) {
			collection.MarkUnselected()
		} else if collection.Phase == status.Unselected {
			collection.Phase = status.Pending
			collection.DisabledReason = nil
		}
	}
}
