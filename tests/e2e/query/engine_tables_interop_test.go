//go:build interop

package query

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/internal/storage/materializer"
	"github.com/kyma-connect/kyma-connect/tests/oracle"
)

// currentState describes the latest commit of a current-state table.
type currentState struct {
	location  string
	dataFiles []string
	// deletedCount is the number of rows that live delete files remove from dataFiles.
	deletedCount int64
}

func (w *engineWarehouse) loadCurrentState(collection string) (state currentState) {
	w.T.Helper()
	plan, err := materializer.PlanRead(w.T.Context(), w.openStore(), w.GetTableName(collection))
	require.NoError(w.T, err)
	require.NotNil(w.T, plan.Current, "%s has no usable current-state table", collection)
	require.Empty(w.T, plan.Tail, "the current-state table of %s is behind its history", collection)
	state.location, err = plan.Current.GetDirectory()
	require.NoError(w.T, err)
	for _, file := range plan.Files {
		state.dataFiles = append(state.dataFiles, file.Location)
		state.deletedCount += file.DeletedCount
	}
	return state
}

// readTable returns the rows of the current-state table of collection, which must have a live delete file. It restores
// the NULLs that the engine cannot represent.
func (w *engineWarehouse) readTable(session engineSession, collection string) map[string]oracle.Row {
	w.T.Helper()
	require.Positive(w.T, w.loadCurrentState(collection).deletedCount, "%s has no live delete file", collection)
	rows := w.readRows(session, collection, w.formatTableReference(session.engine, collection))
	if session.engine == pyIceberg || session.engine == clickHouse {
		referenceRows := w.readTable(w.getSession(duckDB), collection)
		rowType := schema.Column{Members: w.loadLogicalColumns(collection)}
		for key, row := range rows {
			restoreNulls(session.engine, rowType, row, referenceRows[key])
		}
	}
	return rows
}

// checkOrders compares every value of the table orders with MongoDB. It also compares a row count and the results of
// filters, for which an engine can use the statistics in the manifests.
func checkOrders(w *engineWarehouse, session engineSession) {
	w.assertMatchesCollection("orders", w.readTable(session, "orders"))
	reference := w.formatTableReference(session.engine, "orders")
	assert.Equal(w.T, []string{fmt.Sprint(len(w.FindDocuments("orders")))},
		session.queryColumn("SELECT count(*) AS n FROM "+reference, "n"))
	for condition, filter := range map[string]bson.M{
		"quantity >= 150":                  {"quantity": bson.M{"$gte": 150}},
		"_kyma_pk IN ('1', '101', '1001')": {"_id": bson.M{"$in": bson.A{1, 101, 1001}}},
	} {
		w.assertFilterMatches(session, condition, filter)
	}
}

// changeOrders updates three orders, deletes one, and runs the pipeline. round must be between 1 and 49, and different
// in each call. Few rows change, so that maintenance does not rewrite their files.
func (w *engineWarehouse) changeOrders(round int) {
	w.UpdateMany("orders", fmt.Sprintf(`{"_id": {"$in": [%d, %d, 199]}}`, round, 50+round), `{"$inc": {"n": 1000}}`)
	w.DeleteMany("orders", fmt.Sprintf(`{"_id": %d}`, 100+round))
	w.RunUntilCaughtUp()
}

func (w *engineWarehouse) requireColumnKind(name string, expectedKind flatten.Kind) {
	w.T.Helper()
	columns := w.loadLogicalColumns("orders")
	index := slices.IndexFunc(columns, func(column schema.Column) bool { return column.Name == name })
	require.NotEqual(w.T, -1, index, "orders has no column %q", name)
	require.Equal(w.T, expectedKind, columns[index].Kind, name)
}

// lifecycleSteps are the events after each of which the engines read the table orders.
var lifecycleSteps = []struct {
	name string
	run  func(w *engineWarehouse)
}{
	{"snapshot", func(w *engineWarehouse) {
		w.InsertGenerated("orders", 0, 200, newOrderFields)
		w.RunUntilCaughtUp()
	}},
	{"inserts", func(w *engineWarehouse) { w.InsertGenerated("orders", 1000, 20, newOrderFields) }},
	{"compaction", func(w *engineWarehouse) {
		fileCount := len(w.loadCurrentState("orders").dataFiles)
		w.StartCommand("compact", "-c", "pipeline.yaml").RequireSuccess()
		assert.Less(w.T, len(w.loadCurrentState("orders").dataFiles), fileCount)
	}},
	{"resync", func(w *engineWarehouse) {
		previousFiles := w.loadCurrentState("orders").dataFiles
		w.StartResync().RequireSuccess()
		require.NotContains(w.T, w.loadCurrentState("orders").dataFiles, previousFiles[0])
	}},
	// The earlier data files remain. They lack the new columns, and have int values for the long columns.
	{"new column and int to long", func(w *engineWarehouse) {
		previousFiles := w.loadCurrentState("orders").dataFiles
		w.InsertMany("orders", `{"_id": 2000, "quantity": 1099511627776, "note": "new", "labels": ["a"], "paid": "no"}`)
		w.RunUntilCaughtUp()
		w.requireColumnKind("quantity", flatten.Long)
		w.requireColumnKind("note", flatten.String)
		require.Subset(w.T, w.loadCurrentState("orders").dataFiles, previousFiles)
	}},
	{"int to long in lists", func(w *engineWarehouse) {
		w.InsertMany("orders", `{"_id": 2001, "sizes": [1099511627776], "items": [{"count": 1099511627776}]}`)
		w.RunUntilCaughtUp()
		w.requireColumnKind("sizes", flatten.Long)
	}},
	{"int to double", func(w *engineWarehouse) {
		w.InsertMany("orders", `{"_id": 2002, "weight": 0.5}`)
		w.RunUntilCaughtUp()
		w.requireColumnKind("weight", flatten.Real)
	}},
	{"pin", func(w *engineWarehouse) {
		w.Evolve["columns"] = map[string]string{"price": "decimal"}
		w.RunUntilCaughtUp()
		w.requireColumnKind("price", flatten.Decimal)
	}},
	{"new struct member", func(w *engineWarehouse) {
		w.InsertMany("orders", `{"_id": 2003, "items": [{"sku": "a", "gift": {"wrapped": true}}, {"sku": "b"}]}`)
		w.RunUntilCaughtUp()
	}},
}

// checkTableLifecycle runs each of lifecycleSteps, then updates and deletes documents, and then reads the table.
func checkTableLifecycle(w *engineWarehouse, icebergVersion int, engines []string) {
	w.Extent["iceberg_version"] = icebergVersion
	for i, step := range lifecycleSteps {
		step.run(w)
		w.changeOrders(i + 1)
		w.T.Run(step.name, func(t *testing.T) { w.forSubtest(t).runInEngines(engines, checkOrders) })
	}
	w.assertDeleteFormat(icebergVersion)
}

// checkDroppedTable reads a table that was dropped and rebuilt. Its directory still has the metadata files of the
// dropped table, which have higher numbers.
func checkDroppedTable(w *engineWarehouse, engines []string) {
	w.InsertGenerated("orders", 0, 200, newOrderFields)
	for round := 1; round <= 5; round++ {
		w.changeOrders(round)
	}
	w.ExecuteCatalogSQL("DELETE FROM iceberg_tables WHERE table_name = 'orders'")
	w.RunUntilCaughtUp()
	w.changeOrders(6)
	w.runInEngines(engines, checkOrders)
}

// assertDeleteFormat asserts that the delete files of orders are deletion vectors if and only if icebergVersion is 3.
func (w *engineWarehouse) assertDeleteFormat(icebergVersion int) {
	w.T.Helper()
	statement := "SELECT DISTINCT upper(file_format) AS format FROM iceberg_metadata('" +
		w.loadCurrentState("orders").location + "') WHERE manifest_content = 'DELETE' AND status <> 'DELETED'"
	expectedFormat := map[int]string{2: "PARQUET", 3: "PUFFIN"}[icebergVersion]
	assert.Equal(w.T, []string{expectedFormat}, w.getSession(duckDB).queryColumn(statement, "format"))
}

// checkValuesAndNames reads tables that have values of every BSON type, pinned fields and unusual names.
func checkValuesAndNames(w *engineWarehouse, engines []string) {
	generator := oracle.NewGenerator(5)
	w.InsertMany("random", newRandomDocuments(generator, 0, 200)...)
	w.InsertSequence("random", 5000, 2)
	w.InsertMany(specialCollection, newSpecialDocuments(0, 50, 1, nil)...)
	w.InsertMany("pinned", newPinnedDocuments()...)
	w.InsertMany("pinned", `{"_id": 5000}`)
	w.InsertGenerated("reserved", 4980, 50, newReservedFields)
	w.RunUntilCaughtUp()
	w.InsertMany("random", newRandomDocuments(generator, 200, 100)...)
	w.InsertMany(specialCollection, newSpecialDocuments(5000, 20, int64(1)<<40, 8)...)
	w.RunUntilCaughtUp()
	w.Evolve["columns"] = typePins
	w.RunUntilCaughtUp()

	collections := []string{"random", specialCollection, "pinned", "reserved"}
	for _, collection := range collections {
		w.DeleteMany(collection, `{"_id": 5000}`)
	}
	w.RunUntilCaughtUp()
	for _, collection := range collections {
		w.T.Run(collection, func(t *testing.T) {
			w.forSubtest(t).runInEngines(engines, func(w *engineWarehouse, session engineSession) {
				switch {
				case collection == "pinned":
					w.assertMatchesQuery(collection, w.readTable(session, collection))
				case collection == "reserved" && session.engine == spark:
					checkSparkMetadataNames(w, session)
				default:
					w.assertMatchesCollection(collection, w.readTable(session, collection))
				}
			})
		})
	}
}

// checkSparkMetadataNames asserts the limit that docs/engines.md gives: Spark rejects a query that selects a column
// with the name of an Iceberg metadata column, and reads the table's other columns.
func checkSparkMetadataNames(w *engineWarehouse, session engineSession) {
	tableName := w.quoteName(spark, "reserved")
	assert.Contains(w.T, session.execute("SELECT * FROM "+tableName).Error,
		"reserved for Iceberg metadata columns: [_file, _pos, _deleted, _partition]")
	statement := "SELECT _id, filename, file_row_number, file_path, pos, _path FROM " + tableName
	expectedRows := w.getSession(duckDB).requireSuccess(
		strings.Replace(statement, tableName, w.formatTableReference(duckDB, "reserved"), 1)).Rows
	assert.Len(w.T, expectedRows, len(w.FindDocuments("reserved")))
	assert.ElementsMatch(w.T, expectedRows, session.requireSuccess(statement).Rows)
}
