//go:build interop

package query

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/schema/flatten"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

var unixEpoch = time.Unix(0, 0).UTC()

// newPartitionedOrderFields adds fields of few distinct values to an order. The dates are around 1970.
func newPartitionedOrderFields(id int) bson.D {
	dates := []any{
		unixEpoch.Add(-time.Millisecond), unixEpoch, unixEpoch.AddDate(-70, 0, 0), unixEpoch.AddDate(0, 1, 0), nil,
	}
	if id == 4 {
		dates[4] = "a value of the sibling column"
	}
	return append(newOrderFields(id),
		bson.E{Key: "ordered_at", Value: dates[id%len(dates)]},
		bson.E{Key: "region", Value: []any{"eu", "a/b=ü %", nil}[id%3]},
		bson.E{Key: "tier", Value: id%2 - 1},
		bson.E{Key: "a b", Value: fixture.NewSingleFieldDocument("c", id%2)})
}

// partitionFilters maps a condition on the partition columns to the equivalent filter of MongoDB. {T} is replaced with
// an engine's literal for the start of 1970.
var partitionFilters = map[string]bson.M{
	"ordered_at < {T}":   {"ordered_at": bson.M{"$lt": unixEpoch}},
	"ordered_at >= {T}":  {"ordered_at": bson.M{"$gte": unixEpoch}},
	"ordered_at IS NULL": {"ordered_at": bson.M{"$not": bson.M{"$type": "date"}}},
	"region = 'a/b=ü %'": {"region": "a/b=ü %"},
	"region IS NULL":     {"region": nil},
	"tier = -1":          {"tier": -1},
}

func formatEpochLiteral(engine string) string {
	switch engine {
	case pyIceberg:
		return "'1970-01-01T00:00:00+00:00'"
	case polars:
		return "'1970-01-01T00:00:00+00:00'::timestamptz"
	case clickHouse:
		return "toDateTime64(0, 6, 'UTC')"
	case duckDB:
		return "TIMESTAMPTZ '1970-01-01 00:00:00+00'"
	default:
		return "TIMESTAMP '1970-01-01 00:00:00 UTC'"
	}
}

// checkPartitionedOrders is checkOrders with filters by which an engine prunes partitions.
func checkPartitionedOrders(w *engineWarehouse, session engineSession) {
	checkOrders(w, session)
	for condition, filter := range partitionFilters {
		w.assertFilterMatches(session, strings.ReplaceAll(condition, "{T}", formatEpochLiteral(session.engine)), filter)
	}
}

func (w *engineWarehouse) setOrderOptions(partitionBy, sortBy string) {
	w.Extent["table_options"] = object{w.Namespace("orders"): object{"partition_by": partitionBy, "sort_by": sortBy}}
	w.RunUntilCaughtUp()
}

// partitionSteps are the events after each of which the engines read the partitioned table orders.
var partitionSteps = []struct {
	name string
	run  func(w *engineWarehouse)
}{
	{"snapshot", func(w *engineWarehouse) {
		w.InsertGenerated("orders", 0, 200, newPartitionedOrderFields)
		w.setOrderOptions("month(ordered_at), region", "quantity desc, customer.name")
		require.Len(w.T, w.loadCurrentState("orders").dataFiles, 15)
		w.UpdateMany("orders", `{"_id": {"$in": [30, 31]}}`,
			`{"$set": {"region": "new", "ordered_at": {"$date": "1960-01-01T00:00:00Z"}}}`)
	}},
	{"other transforms", func(w *engineWarehouse) {
		w.setOrderOptions(`day(ordered_at), truncate(2, region), tier, bucket(2, "a b.c")`, "weight")
	}},
	// The earlier spec and sort order remain in the metadata, and have the IDs of columns that no longer exist.
	{"retyped columns", func(w *engineWarehouse) {
		w.InsertMany("orders", `{"_id": 2000, "tier": 0.5, "weight": 0.5}`)
		w.RunUntilCaughtUp()
		w.requireColumnKind("tier", flatten.Real)
	}},
	{"Spark maintenance", func(w *engineWarehouse) {
		w.callProcedure("rewrite_position_delete_files", rewriteAllOption) // It ignores deletion vectors.
		rewriteDataFiles(w)
		w.callProcedure("rewrite_manifests", "")
		dataFiles := w.loadCurrentState("orders").dataFiles
		w.RunUntilCaughtUp()
		assert.Equal(w.T, slices.Sorted(slices.Values(dataFiles)),
			slices.Sorted(slices.Values(w.loadCurrentState("orders").dataFiles)), "the table was rebuilt")
	}},
	{"options removed", func(w *engineWarehouse) {
		w.setOrderOptions("", "")
		require.Len(w.T, w.loadCurrentState("orders").dataFiles, 1)
	}},
}

// checkPartitionedTable is checkTableLifecycle for partitionSteps.
func checkPartitionedTable(w *engineWarehouse, icebergVersion int, engines []string) {
	w.Extent["iceberg_version"] = icebergVersion
	for i, step := range partitionSteps {
		step.run(w)
		w.changeOrders(i + 1)
		w.T.Run(step.name, func(t *testing.T) { w.forSubtest(t).runInEngines(engines, checkPartitionedOrders) })
	}
	w.assertDeleteFormat(icebergVersion)
}

// assertFilterMatches asserts that condition selects the orders that filter selects in MongoDB.
func (w *engineWarehouse) assertFilterMatches(session engineSession, condition string, filter bson.M) {
	w.T.Helper()
	var expectedKeys []string
	var ids []int
	require.NoError(w.T, w.Collection("orders").Distinct(w.T.Context(), "_id", filter).Decode(&ids))
	for _, id := range ids {
		expectedKeys = append(expectedKeys, fmt.Sprint(id))
	}
	slices.Sort(expectedKeys)
	statement := "SELECT * FROM " + w.formatTableReference(session.engine, "orders") + " WHERE " + condition
	assert.Equal(w.T, expectedKeys, session.queryColumn(statement, "_kyma_pk"), condition)
}
