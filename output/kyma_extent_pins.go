package output

import (
	"context"
	"errors"
	"time"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// pinPollInterval is the interval at which the inputs are polled for collections that they have begun to read.
const pinPollInterval = time.Second

// pinApplier applies the config's pins to the existing tables of an output, so that a changed pin needs no row. It is
// not safe for concurrent use.
type pinApplier struct {
	output *extentOutput
	// appliedCollections is the set of collections whose table has the pins.
	appliedCollections map[change.Namespace]bool
	// recordedCollections are those of the output's static table. It is nil until that table has been loaded.
	recordedCollections []change.Namespace
}

// run applies the pins until ctx is canceled.
func (a *pinApplier) run(ctx context.Context) {
	for a.output.pipeline.HasPins && ctx.Err() == nil {
		a.applyPending(ctx)
		_ = retry.Sleep(ctx, pinPollInterval)
	}
}

// applyPending applies the pins of each collection that has become known. A permanent error stops the pipeline.
func (a *pinApplier) applyPending(ctx context.Context) {
	if !a.output.pipeline.HasPins {
		return
	}
	collections, err := a.listCollections(ctx)
	for i := 0; i < len(collections) && err == nil; i++ {
		if !a.appliedCollections[collections[i]] {
			err = a.applyToTable(ctx, collections[i])
			a.appliedCollections[collections[i]] = err == nil
		}
	}
	if fatal.IsFatal(err) {
		a.output.reportFatalError(err)
	}
}

// listCollections returns the collections that a static table has recorded, since an input such as kafka cannot list
// its own. Otherwise it returns those of the inputs.
func (a *pinApplier) listCollections(ctx context.Context) ([]change.Namespace, error) {
	name, isStatic := a.output.getStaticTable()
	if !isStatic {
		return a.output.pipeline.ListSourceCollections(), nil
	}
	if a.recordedCollections != nil {
		return a.recordedCollections, nil
	}
	var namespaces []string
	err := retry.Do(ctx, func() error {
		table, err := a.output.config.Warehouse.LoadTable(ctx, name)
		if errors.Is(err, warehouse.ErrNoTable) {
			return nil
		} else if err != nil {
			return err
		}
		tableSchema, err := table.StoredSchema()
		if err == nil {
			namespaces = tableSchema.Namespaces
		}
		return err
	}, func(err error) { a.output.config.Log.Errorf("%v. Retrying.", err) })
	if err != nil {
		return nil, err
	}
	a.recordedCollections = make([]change.Namespace, len(namespaces))
	for i, namespace := range namespaces {
		a.recordedCollections[i] = change.ParseNamespace(namespace)
	}
	return a.recordedCollections, nil
}

func (a *pinApplier) applyToTable(ctx context.Context, collection change.Namespace) error {
	name, nameErr := a.output.resolveTable(collection.String())
	for _, table := range a.output.pipeline.FindDeterminedTables(collection) {
		isOwnTable := nameErr == nil && table.Name == name && table.Warehouse.Equal(a.output.warehouseConfig)
		if isOwnTable && len(table.PinPolicy.Pins) > 0 {
			return a.output.writer.ApplyPins(ctx, name, table.PinPolicy)
		}
	}
	return nil
}
