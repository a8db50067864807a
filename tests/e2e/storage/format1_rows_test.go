package storage

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// TestFormat1FlatRowsLoadFromKafka loads a record that kyma_flatten and schema_evolve produced in format 1. Its plan
// has two pins, and a column limit that the field rare exceeds.
func TestFormat1FlatRowsLoadFromKafka(t *testing.T) {
	const lsn = "826B40A14800000000-27D95946AA23-0000000000"
	kafka := fixture.NewKafkaWithFixedTable(t)
	record := &kgo.Record{Topic: kafka.Topic, Value: []byte(`{"_kyma_pk":"1","_kyma_pk_type":"number",` +
		`"_kyma_ns":"shop.orders","_kyma_op":"insert","_kyma_lsn":"` + lsn + `",` +
		`"_kyma_event_at":{"$date":"2027-01-08T08:41:44Z"},"day":"2024-01-02","total":{"$numberDecimal":"1.25"},` +
		`"d":2.5,"tags":[1,2],"tiers__12345678":1,"_kyma_dynamic":{"rare":true}}`)}
	for key, value := range map[string]string{
		"database": "shop", "collection": "orders", "kyma_op": "insert", "kyma_pk": "1", "kyma_pk_type": "number",
		"kyma_lsn": lsn, "kyma_event_at": "2027-01-08T08:41:44Z", "kyma_snapshot_size": "1",
		"kyma_flatten": `{"mode":"columns","flatten_depth":2,"separator":"__","decimal128_mode":"auto"}`,
		"kyma_schema": `{"version":1,"max_columns":5,"columns":[{"name":"day","type":"date","coerces":true},` +
			`{"name":"total","type":"decimal","coerces":true},{"name":"d","type":"real"},` +
			`{"name":"tags","type":"dynamic"},{"name":"tiers__12345678","type":"int"}]}`,
	} {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	}
	require.NoError(t, kafka.Client.ProduceSync(t.Context(), record).FirstErr())
	kafka.Overrides["pipeline"] = fixture.Object{}
	kafka.StartConsumer("caught_up").RequireSuccess()
	assert.Equal(t, `1,DATE,"DECIMAL(38,18)",true,2.5,1,"{""rare"":true}"`, kafka.QueryValues(
		"SELECT _id, typeof(day), typeof(total), total = 1.25, d, tiers__12345678, _kyma_dynamic FROM "+
			kafka.ViewName("c")))
}
