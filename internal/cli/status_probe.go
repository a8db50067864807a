package cli

import (
	"context"
	"errors"
	"os"

	"github.com/kyma-connect/kyma-connect/internal/base/status"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/cdc"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/cdcstatus"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/objectstore"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// addLiveStatus queries the source and the tables, and adds the results to the report that the pipeline produced.
func addLiveStatus(ctx context.Context, config pipelineconfig.Config, report *status.Report) {
	if source, err := config.GetSource(); err == nil {
		if report.Source == nil {
			report.Source = &status.Source{}
		}
		report.Source.Reachable = false
		report.Source.LastError = status.FormatError(probeSource(ctx, source, report))
	}
	report.DamagedTables = []status.DamagedTable{}
	err := addWarehouseStatus(ctx, config, report)
	if err != nil && !errors.Is(err, os.ErrNotExist) && report.LastError == nil {
		report.LastError = status.FormatError(err)
	}
}

func probeSource(ctx context.Context, source pipelineconfig.Source, report *status.Report) error {
	mongoClient, sourceSelection, err := source.Connect()
	if err != nil {
		return err
	}
	defer mongoClient.Close(ctx)
	markUnselectedCollections(report, sourceSelection)
	report.Source.Address = mongoClient.Address.String()
	report.Source.Pool.Size = mongoClient.Address.PoolSize()
	server, err := mongoClient.GetServerInfo(ctx)
	if err != nil {
		return mongoClient.Address.ClassifyFinalError(err)
	}
	report.Source.Reachable = true
	report.Source.Topology = server.DescribeTopology()
	if report.Source.Version, err = mongoClient.GetServerVersion(ctx); err != nil {
		return mongoClient.Address.ClassifyFinalError(err)
	}
	listings, err := mongoClient.ListSelectedCollections(ctx, sourceSelection)
	for _, listing := range listings {
		collection := report.GetOrAddCollection(listing.Namespace().String())
		if !listing.IsStreamable() && source.Snapshot != string(cdc.SnapshotOnly) {
			collection.DisabledReason = new(cdcstatus.FormatUnstreamableReason(listing.Type))
		}
	}
	return mongoClient.Address.ClassifyFinalError(err)
}

// addWarehouseStatus adds the demoted and the mixed fields of each table, and its current-state table, to report. If
// config has no mongo_cdc input, it also adds an entry with a row count for every table in the warehouse.
func addWarehouseStatus(ctx context.Context, config pipelineconfig.Config, report *status.Report) error {
	warehouseConfig, err := config.GetOutputWarehouse()
	if err != nil {
		return nil //nolint:nilerr // The pipeline does not write to exactly one warehouse.
	}
	openedWarehouse, err := warehouseConfig.Open(ctx)
	if err != nil {
		return err
	}
	defer openedWarehouse.Close()
	resolveTables := config.ResolveTables
	if report.Source == nil {
		tableNames, err := openedWarehouse.ListTableNames(ctx)
		if err != nil {
			return err
		}
		for _, tableName := range tableNames {
			collection := report.GetOrAddCollection(tableName.String())
			collection.DisabledReason = new("only mongo_cdc reports its phase and lag")
		}
		resolveTables = func(namespace change.Namespace) ([]warehouse.TableName, error) {
			tableName, err := warehouse.ParseTableName(namespace.String())
			return []warehouse.TableName{tableName}, err
		}
	}
	var allTableNames []warehouse.TableName
	for _, collection := range report.Collections {
		tableNames, _ := resolveTables(change.ParseNamespace(collection.Namespace))
		allTableNames = append(allTableNames, tableNames...)
	}
	for _, table := range report.CurrentTables {
		if tableName, err := warehouse.ParseTableName(table.Table); err == nil {
			allTableNames = append(allTableNames, tableName)
		}
	}
	report.DamagedTables = findDamagedTables(ctx, openedWarehouse, allTableNames)
	pipelineReport := *report
	report.CurrentTables = []status.CurrentTable{}
	for i := range report.Collections {
		tableNames, err := resolveTables(change.ParseNamespace(report.Collections[i].Namespace))
		if err != nil {
			continue
		}
		errs := []error{
			addTableStatus(ctx, openedWarehouse, tableNames[0], &report.Collections[i], report.Source == nil),
		}
		for _, tableName := range tableNames {
			errs = append(errs, addCurrentTableStatus(ctx, openedWarehouse, tableName, report, &pipelineReport))
		}
		if markDamagedCollection(report, &report.Collections[i], tableNames) {
			continue
		}
		for _, err := range errs {
			// Without mongo_cdc, the list may include other users' tables in a shared catalog.
			isAccessDenied := report.Source == nil && objectstore.IsDenied(err)
			if err != nil && !errors.Is(err, warehouse.ErrNoTable) && !isAccessDenied {
				report.CurrentTables = pipelineReport.CurrentTables
				return err
			}
		}
	}
	// The config does not determine every table, for example if a mapping renames collections.
	for _, table := range pipelineReport.CurrentTables {
		if tableName, err := warehouse.ParseTableName(table.Table); err == nil {
			if addCurrentTableStatus(ctx, openedWarehouse, tableName, report, &pipelineReport) != nil {
				report.SetCurrentTable(table)
			}
		}
	}
	return nil
}

func addTableStatus(
	ctx context.Context, openedWarehouse *warehouse.Warehouse, tableName warehouse.TableName,
	collection *status.Collection, shouldCountRows bool,
) error {
	table, err := openedWarehouse.LoadTable(ctx, tableName)
	if err != nil {
		return err
	}
	tableSchema, err := table.Schema()
	if err != nil {
		return err
	}
	if tableSchema.HasSiblings() {
		counts, err := table.ValueCounts()
		if err != nil {
			return err
		}
		collection.MixedFields = describeMixedFields(tableSchema.ListMixedFields(counts))
	}
	for _, field := range tableSchema.Fields {
		if field.DemotedBy != flatten.Null {
			drift := status.Drift{
				Field: field.Column(), ColumnType: field.Type.String(), ActualType: field.DemotedBy.String(),
			}
			collection.SchemaDrift = append(collection.SchemaDrift, drift)
		}
	}
	if !shouldCountRows {
		return nil
	}
	extents, err := table.ListExtents()
	for _, extent := range extents {
		collection.RowsSynced += extent.RowCount
	}
	return err
}

func describeMixedFields(mixedFields []schema.MixedField) (descriptions []status.MixedField) {
	for _, mixedField := range mixedFields {
		description := status.MixedField{Field: mixedField.Field.Path(), IsPinned: mixedField.Field.Logical.IsPinned}
		for _, column := range mixedField.Columns {
			columnType := flatten.Class{Kind: column.Kind, ListDepth: column.ListDepth}
			description.Columns = append(description.Columns,
				status.ColumnCount{Name: column.Name, Type: columnType.String(), ValueCount: column.ValueCount})
		}
		if mixedField.SuggestedPin != flatten.Null {
			description.SuggestedPin = new(mixedField.SuggestedPin.String())
		}
		descriptions = append(descriptions, description)
	}
	return descriptions
}
