package writer

import (
	"context"
	"errors"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// ApplyPins retypes the columns of a table that policy pins, without adding a row. It does not create the table. It
// retries until ctx is canceled or a fatal.Error occurs.
func (s *Sink) ApplyPins(ctx context.Context, name warehouse.TableName, policy evolve.Policy) error {
	attemptPins := func() error {
		if isAffected, err := s.isAffectedByPins(ctx, name, policy); !isAffected {
			return err
		}
		// The head can stay locked by a commit that is retried until the Sink closes, which must not block the caller.
		queue := s.getOrStartQueue(name)
		result := make(chan error, 1)
		s.commitLoops.Go(func() { result <- queue.commitPins(s.ctx, policy) })
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return retry.Do(ctx, attemptPins, func(err error) {
		s.Log.Errorf("Cannot apply the pinned types to table %s: %v. Retrying.", name, err)
	})
}

// isAffectedByPins reports whether policy changes the table, or may have changed it in a process that was killed before
// it updated the version hint. It logs the pins that have no effect on the table.
func (s *Sink) isAffectedByPins(ctx context.Context, name warehouse.TableName, policy evolve.Policy) (bool, error) {
	table, err := s.Warehouse.LoadTable(ctx, name)
	if errors.Is(err, warehouse.ErrNoTable) || (err == nil && table.IsBeingArchived()) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	tableSchema, err := table.StoredSchema()
	if err != nil {
		return false, err
	}
	for _, warning := range policy.DescribeIneffectivePins(tableSchema) {
		s.Log.Warnf("In %s, %s.", name, warning)
	}
	for field := range tableSchema.AllFields() {
		if field.Logical.IsPinned && !tableSchema.IsFormat1() {
			return true, nil
		}
	}
	return policy.ApplyPins(tableSchema, nil), nil
}

func (c *tableCommitter) commitPins(ctx context.Context, policy evolve.Policy) error {
	c.head.Lock()
	defer c.head.Unlock()
	c.head.InvalidateVersion()
	version, hasChanged, err := c.head.CommitSchema(ctx, policy.ApplyPins)
	if fatal.HasReason(err, fatal.TableRowsLost) {
		return nil // The snapshot that restores the rows applies the pins. Without one, Monitor reports the loss.
	} else if err != nil {
		return c.head.ClassifyMissingFile(err)
	}
	if hasChanged {
		c.sink.Log.Warnf("Table %s has new column types, which the pins of schema_evolve set.", c.tableName)
	}
	c.publishVersion(version)
	return nil
}
