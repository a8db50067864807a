package materializer

import (
	"errors"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/convert"
	"github.com/kyma-connect/kyma-connect/internal/storage/extent"
	"github.com/kyma-connect/kyma-connect/internal/storage/layout"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// resolveLayout binds options, in their stored form, to the columns of tableSchema. columns is nil if the caller needs
// no field IDs.
func resolveLayout(options string, tableSchema *schema.Schema, columns []extent.Column) layout.Layout {
	if options == "" {
		return layout.Layout{}
	}
	if columns == nil {
		columns = convert.ListColumns(tableSchema)
	}
	return layout.Resolve(layout.DecodeOptions(options), columns, findEmptyColumns(tableSchema))
}

func getStoredOptions(history *warehouse.Version) string {
	return history.Property(warehouse.TableOptionsProperty)
}

// CheckOptions returns a fatal.Error if options are new to history, and have a term that does not fit its columns.
// Stored options are never rejected, so that a document cannot stop a pipeline by changing the type of a column.
func CheckOptions(history *warehouse.Table, options layout.Options) error {
	if options.Encode() == history.Property(warehouse.TableOptionsProperty) {
		return nil
	}
	historySchema, err := history.Schema()
	if err != nil {
		return err
	}
	for _, term := range resolveLayout(options.Encode(), historySchema, nil).IgnoredTerms {
		if term.IsInvalid {
			return fatal.New(fatal.BadConfig,
				errors.New("in table_options of "+history.Name.String()+", "+term.Reason),
				strings.TrimSpace(term.Hint+" Correct or remove the term. The history has every change."))
		}
	}
	return nil
}

// storeOptions commits the pipeline's options to the history, from which every materializer reads them, and returns a
// version that is not older than that commit. It does so once, so that two pipelines whose options differ do not
// rebuild the table alternately.
func (w *worker) storeOptions(history *warehouse.Version) (*warehouse.Version, error) {
	options := w.service.TableOptions[w.name]
	if getStoredOptions(history) == options.Encode() {
		w.configuredHistoryUUID = history.GetUUID()
		return history, nil
	}
	historySchema, err := history.Schema()
	if err != nil || w.table.state.Load().isWaitingForSnapshot(history, historySchema) { // The types are undecided.
		return history, err
	}
	head := w.service.Warehouse.NewHead(w.service.ctx, w.name)
	latestHistory, err := head.GetVersion(false)
	if err != nil || w.configuredHistoryUUID == latestHistory.GetUUID() {
		return latestHistory, err
	}
	if err := CheckOptions(latestHistory.Table, options); err != nil {
		return nil, err
	}
	if latestHistory, err = head.SetTableOptions(w.service.ctx, options); err == nil {
		w.configuredHistoryUUID = latestHistory.GetUUID()
	}
	return latestHistory, err
}

// takeNewIgnoredTerms returns the terms that the table ignores, unless the previous call saw the same ones.
func (w *worker) takeNewIgnoredTerms() []layout.IgnoredTerm {
	state := w.table.GetState()
	if state == nil || slices.Equal(state.layout.IgnoredTerms, w.ignoredTerms) {
		return nil
	}
	w.ignoredTerms = state.layout.IgnoredTerms
	return w.ignoredTerms
}
