package writer

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/flush"
	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/schema/evolve"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
	"github.com/kyma-connect/kyma-connect/tests/shapes"
	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// BenchmarkSnapshot encodes and commits 50 MB of each document shape. It covers a snapshot except for reading from
// MongoDB, so it is the benchmark to profile.
func BenchmarkSnapshot(b *testing.B) {
	for _, shape := range shapes.All {
		b.Run(shape.Name, func(b *testing.B) {
			docs := make([][]byte, shape.CountDocuments(50))
			for i := range docs {
				docs[i] = shape.Document(i)
			}
			benchmarkSnapshot(b, slices.Collect(slices.Chunk(docs, min(shape.CountDocuments(2), 4096))))
		})
	}
}

func benchmarkSnapshot(b *testing.B, documentBatches [][][]byte) {
	store, err := warehouse.Create(b.TempDir())
	require.NoError(b, err)
	defer store.Close()
	sink := New(Config{Warehouse: store, CommitInterval: time.Millisecond, FlushSignal: &flush.Signal{}})
	defer sink.Close()
	snapshotLSN := change.FormatSnapshotLSN("826B3A1D04000000012B0429296E1404", 1)

	for iteration := 0; b.Loop(); iteration++ {
		lsn := change.FormatSnapshotRowLSN(snapshotLSN, iteration, 0)
		encodedBatches := make([]change.Batch, len(documentBatches))
		for i := range encodedBatches {
			capacity := len(documentBatches[i]) * (len(documentBatches[i][0])*5/4 + 8)
			builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, capacity)
			for _, doc := range documentBatches[i] {
				builder.Add(change.Insert, lsn, 0, doc)
			}
			encodedBatches[i] = builder.Finish()
		}
		batches := make([]*Batch, len(documentBatches))
		for i, encodedBatch := range encodedBatches {
			batches[i] = &Batch{
				Table: warehouse.TableName{Schema: "shop", Table: "orders"}, Namespace: "shop.orders",
				Policy: &evolve.Defaults,
			}
			batches[i].Changes, err = encodedBatch.DecodeChanges()
			require.NoError(b, err)
		}
		require.NoError(b, sink.Write(b.Context(), batches))
	}
}

// BenchmarkManyTables commits snapshots of 300 tables of 1000 orders each: first the rows, then the truncate records.
func BenchmarkManyTables(b *testing.B) {
	builder := change.NewBatchBuilder(change.Namespace{Database: "shop", Collection: "orders"}, 1<<20)
	for i := range 1000 {
		doc, err := bson.Marshal(shop.NewOrder(i))
		require.NoError(b, err)
		builder.Add(change.Insert, change.FormatSnapshotRowLSN(change.FormatSnapshotLSN("82", 1), 0, 0), 0, doc)
	}
	changes, err := builder.Finish().DecodeChanges()
	require.NoError(b, err)
	truncateRecord := change.Change{
		Op: change.Truncate, LSN: []byte(change.FormatSnapshotLSN("82", 1)), Doc: change.EmptyDoc,
	}
	b.ReportAllocs()
	for b.Loop() {
		store, err := warehouse.Create(b.TempDir())
		require.NoError(b, err)
		sink := New(Config{Warehouse: store, FlushSignal: &flush.Signal{}})
		for _, changes := range []change.List{changes, change.NewList(truncateRecord)} {
			batches := make([]*Batch, 300)
			for i := range batches {
				name := warehouse.TableName{Schema: "shop", Table: fmt.Sprint("c", i)}
				batches[i] = &Batch{Table: name, Namespace: name.String(), Changes: changes}
			}
			require.NoError(b, sink.Write(b.Context(), batches))
		}
		sink.Finish(b.Context())
		require.NoError(b, store.Close())
	}
}

// BenchmarkLargeDocuments commits 45 documents of 14 MiB, as many per commit as the default max_in_flight_bytes allows.
func BenchmarkLargeDocuments(b *testing.B) {
	randomBytes := make([]byte, 14<<20*3/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomBytes)
	doc, err := bson.Marshal(bson.M{"text": base64.StdEncoding.EncodeToString(randomBytes)})
	require.NoError(b, err)
	store, err := warehouse.Create(b.TempDir())
	require.NoError(b, err)
	defer store.Close()
	sink := New(Config{Warehouse: store, FlushSignal: &flush.Signal{}})
	defer sink.Close()
	b.ReportAllocs()
	for sequence := 0; b.Loop(); {
		for range 5 {
			batches := make([]*Batch, 9)
			for i := range batches {
				sequence++
				lsn := change.FormatSnapshotRowLSN(change.FormatSnapshotLSN("82", 1), sequence, 0)
				batches[i] = &Batch{
					Table:     warehouse.TableName{Schema: "shop", Table: "files"},
					Namespace: "shop.files",
					Changes:   change.NewList(change.Change{LSN: lsn, Doc: doc}),
				}
			}
			require.NoError(b, sink.Write(b.Context(), batches))
		}
	}
}
