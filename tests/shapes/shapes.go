// Package shapes generates benchmark databases whose documents stress different parts of the pipeline.
package shapes

import (
	"context"
	"fmt"
	"math/rand/v2"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"
)

// Shape describes the documents and collections of a benchmark database.
type Shape struct {
	Name, Title string

	// newDocument returns the document at index, from a generator that is seeded with index.
	newDocument func(index int, random *rand.Rand) any
	// collectionCount is the number of collections that the documents are spread over, or 0 for one.
	collectionCount int
	// fixedCount, unless it is 0, is the number of documents regardless of the requested size.
	fixedCount int
}

// All lists the shapes.
var All = []Shape{
	{Name: "orders", Title: "500-byte orders", newDocument: newOrder},
	{Name: "nested", Title: "4 KB, deeply nested", newDocument: newCallTrace},
	{Name: "tiny", Title: "100 bytes", newDocument: newSensorReading},
	{Name: "sparse", Title: "300 sparse fields", newDocument: newSparseProduct},
	{Name: "large", Title: "1 MB", newDocument: newLargeReport},
	{Name: "escaped", Title: "text that needs escaping", newDocument: newSupportTicket},
	{Name: "string-ids", Title: "orders, string ids", newDocument: newStringKeyedOrder},
	{Name: "uuid-ids", Title: "orders, UUID ids", newDocument: newUUIDKeyedOrder},
	{Name: "integer-ids", Title: "orders, integer ids", newDocument: newIntegerKeyedOrder},
	{Name: "collections", Title: "orders in 300 collections", newDocument: newOrder, collectionCount: 300},
	{Name: "few", Title: "1,000 orders", newDocument: newOrder, fixedCount: 1000},
	{Name: "ledger", Title: "decimals and vectors", newDocument: newPayment},
	{Name: "series", Title: "arrays of numbers", newDocument: newTimeSeries},
	{Name: "visits", Title: "long keys and nulls", newDocument: newPageView},
	{Name: "trips", Title: "400 bytes of doubles, text and arrays", newDocument: newTrip},
}

// Find returns the shape with the given name.
func Find(name string) (Shape, error) {
	var names []string
	for _, shape := range All {
		if shape.Name == name {
			return shape, nil
		}
		names = append(names, shape.Name)
	}
	return Shape{}, fmt.Errorf("unknown shape %q: choose from %v", name, names)
}

// Collections returns the names of the collections that Load fills.
func (s Shape) Collections() []string {
	if s.collectionCount == 0 {
		return []string{"documents"}
	}
	names := make([]string, s.collectionCount)
	for i := range names {
		names[i] = fmt.Sprintf("documents%03d", i)
	}
	return names
}

// Document returns the document at index. The result is deterministic.
func (s Shape) Document(index int) bson.Raw {
	document, err := bson.Marshal(s.newDocument(index, rand.New(rand.NewPCG(uint64(index), 2))))
	if err != nil {
		panic(fmt.Sprintf("shape %s: %v", s.Name, err))
	}
	return document
}

// CountDocuments returns the number of documents whose BSON totals about megabytes.
func (s Shape) CountDocuments(megabytes int) int {
	if s.fixedCount > 0 {
		return s.fixedCount
	}
	sampleCount := 0
	for byteCount := 0; byteCount < 1e6; sampleCount++ {
		byteCount += len(s.Document(sampleCount))
	}
	return max(sampleCount*megabytes, s.collectionCount)
}

// Load inserts the first documentCount documents, divided evenly among the collections.
func (s Shape) Load(ctx context.Context, db *mongo.Database, documentCount int) error {
	var loaders errgroup.Group
	loaders.SetLimit(3)
	names := s.Collections()
	batchSize := s.CountDocuments(2)
	for i, name := range names {
		end := documentCount * (i + 1) / len(names)
		for start := documentCount * i / len(names); start < end; start += batchSize {
			loaders.Go(func() error {
				documents := make([]bson.Raw, min(batchSize, end-start))
				for j := range documents {
					documents[j] = s.Document(start + j)
				}
				_, err := db.Collection(name).InsertMany(ctx, documents)
				return err
			})
		}
	}
	return loaders.Wait()
}
