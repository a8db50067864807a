package drop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// resolveReference plans the drop of the table that c.Reference names or, if there is none, of that collection.
func (c *command) resolveReference(ctx context.Context) (*warehouse.Drop, error) {
	name, err := warehouse.ParseTableName(c.Reference)
	if err != nil {
		return nil, err
	}
	// The suffix of any other name can belong to a collection, whose drop must never reach another table.
	archiveName := name
	archiveName.Table = strings.TrimSuffix(name.Table, warehouse.HistorySuffix)
	if archiveName.HasArchiveSuffix() {
		name = archiveName
	}
	if plan, err := c.planDrop(ctx, name); err != nil || plan.Exists() {
		return plan, err
	}
	if c.Pipeline != nil {
		if plan, err := c.resolveCollection(ctx, name); err != nil || plan != nil {
			return plan, err
		}
	}
	listing, _ := c.store.ListTables(ctx) // The listing only provides a suggestion.
	tableNames := make([]string, len(listing.Names))
	for i, listedName := range listing.Names {
		tableNames[i] = listedName.String()
	}
	hint := cmp.Or(suggest.FormatHint(strings.TrimSuffix(c.Reference, warehouse.HistorySuffix), tableNames),
		" kyma-connect query 'SHOW ALL TABLES' lists the tables.")
	return nil, fmt.Errorf("the warehouse has no table %s.%s", c.Reference, hint)
}

// planDrop also finds the collections that the config writes to the table name, and that have no row in it yet.
func (c *command) planDrop(ctx context.Context, name warehouse.TableName) (*warehouse.Drop, error) {
	if !c.IsDryRun {
		// An interrupted reset can leave a table under a temporary name. PlanDrop reports an error that persists.
		_, _ = c.store.ResumeReset(ctx, name)
	}
	plan, err := c.store.PlanDrop(ctx, name)
	if err != nil || c.Pipeline == nil || !plan.Exists() {
		return plan, err
	}
	for _, collection := range c.pipelines[0].report.Collections {
		if slices.Contains(c.Pipeline.FindTables(change.ParseNamespace(collection.Namespace)), name) {
			plan.AddNamespaces(collection.Namespace)
		}
	}
	return plan, nil
}

// resolveCollection plans the drop of the table to which the config writes the collection c.Reference, or of only its
// state if it has no table. It returns nil if the pipeline has not read such a collection.
func (c *command) resolveCollection(ctx context.Context, name warehouse.TableName) (*warehouse.Drop, error) {
	var plans []*warehouse.Drop
	var tableNames []string
	for _, tableName := range c.Pipeline.FindTables(change.ParseNamespace(c.Reference)) {
		plan, err := c.planDrop(ctx, tableName)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(plan.Namespaces, c.Reference) {
			continue
		}
		if len(plan.Namespaces) > 1 {
			return nil, fmt.Errorf("collection %s is in table %s, which has the rows of %s. Name that table to drop "+
				"all of them", c.Reference, tableName, strings.Join(plan.Namespaces, ", "))
		}
		plans = append(plans, plan)
		tableNames = append(tableNames, tableName.String())
	}
	switch {
	case len(plans) > 1:
		return nil, fmt.Errorf("collection %s is in the tables %s: name one of them",
			c.Reference, strings.Join(tableNames, ", "))
	case len(plans) == 1:
		return plans[0], nil
	case c.pipelines[0].findCollection(c.Reference) == nil:
		return nil, nil
	}
	plan, err := c.store.PlanDrop(ctx, name)
	if err == nil {
		plan.AddNamespaces(c.Reference)
	}
	return plan, err
}
