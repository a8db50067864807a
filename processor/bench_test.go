package processor

import (
	"strconv"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/message"
	"github.com/kyma-connect/kyma-connect/internal/connect/routing"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// benchmarkStages measures the path of a snapshot batch of 2000 orders from the encoder, through the processors, to
// routing.GroupByTable. The benchmarks of storage/writer measure the rest of the path.
func benchmarkStages(b *testing.B, encoder message.Encoder, mapping string) {
	b.Helper()
	const orderCount = 2000
	builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, orderCount*500)
	for i := range orderCount {
		doc, err := bson.Marshal(shop.NewOrder(i))
		require.NoError(b, err)
		builder.Add(change.Insert, []byte("826B3A1D04000000012B0429296E1404-00000001-0000"), 0, doc)
	}
	changeBatch := builder.Finish()
	var stages []service.BatchProcessor
	addStage := func(spec *service.ConfigSpec, newStage service.BatchProcessorConstructor, configYAML string) {
		parsedConfig, err := spec.ParseYAML(configYAML, nil)
		require.NoError(b, err)
		stage, err := newStage(parsedConfig, service.MockResources())
		require.NoError(b, err)
		stages = append(stages, stage)
	}
	if mapping != "" {
		addStage(newMapSpec(), newMapProcessor, "mapping: "+mapping)
	}
	addStage(newFlattenSpec(), newFlattenProcessor, "{}")
	addStage(newEvolveSpec(), newEvolveProcessor, "{}")

	b.ReportAllocs()
	for b.Loop() {
		batch, err := encoder.AppendMessages(nil, changeBatch, 0)
		require.NoError(b, err)
		batch = batch.Copy()
		for _, stage := range stages {
			batches, err := stage.ProcessBatch(b.Context(), batch)
			require.NoError(b, err)
			batch = batches[0]
		}
		tableBatches, rejection := routing.GroupByTable(batch, nil)
		require.Nil(b, rejection)
		require.Equal(b, orderCount, tableBatches[0].Changes.Len())
	}
}

func BenchmarkJSON(b *testing.B) { benchmarkStages(b, message.Encoder{}, "") }

func BenchmarkMask(b *testing.B) {
	const mapping = "root = this\nroot.note = deleted()\nroot.customer.email = this.customer.email.uppercase()"
	benchmarkStages(b, message.Encoder{BSON: true}, strconv.Quote(mapping))
}
