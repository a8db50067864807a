package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/kyma-connect/kyma-connect/internal/change"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/encoding/rawbson"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/schema"
	"github.com/kyma-connect/kyma-connect/internal/storage/maintenance"
)

const (
	// lookupTimeout applies to each query of the source, including the selection of a server.
	lookupTimeout = 15 * time.Second
	// lookupBatchSize ids of 1 KiB, the longest that a server indexes by default, fit in one command.
	lookupBatchSize = 5000
)

// sourceState is what the lookups in the source have found.
type sourceState struct {
	// checkedNamespaces has the collections in which every id was looked up.
	checkedNamespaces map[string]bool
	existing          map[maintenance.DocumentRef]bool
	err               error
}

// getCollectionOptions returns the options under which source reads namespace. It needs no connection string.
func getCollectionOptions(source pipelineconfig.Source, namespace string) (selection.CollectionOptions, error) {
	allCollections, err := selection.New(selection.Config{
		Databases: []string{"*"}, ExcludedFields: source.ExcludeFields, CollectionOptions: source.CollectionOptions,
	})
	if err != nil {
		return selection.CollectionOptions{}, err
	}
	return allCollections.GetCollectionOptions(change.ParseNamespace(namespace)), nil
}

// lookUpDocuments finds ids in those of namespaces that sources read.
func lookUpDocuments(
	ctx context.Context, sources []pipelineconfig.Source, namespaces []string, ids *idList,
) *sourceState {
	state := &sourceState{checkedNamespaces: map[string]bool{}, existing: map[maintenance.DocumentRef]bool{}}
	for _, source := range sources {
		state.err = errors.Join(state.err, state.lookUpInSource(ctx, source, namespaces, ids))
	}
	if state.err != nil {
		clear(state.checkedNamespaces)
	}
	return state
}

func (s *sourceState) lookUpInSource(
	ctx context.Context, source pipelineconfig.Source, namespaces []string, ids *idList,
) error {
	mongoClient, sourceSelection, err := source.Connect()
	if err != nil {
		return err
	}
	defer mongoClient.Close(ctx)
	for _, name := range namespaces {
		namespace := change.ParseNamespace(name)
		if !sourceSelection.NewFilter(namespace.Database).Matches(namespace.Collection) {
			continue
		}
		collection := mongoClient.Database(namespace.Database).Collection(namespace.Collection)
		for batch := range slices.Chunk(ids.values, lookupBatchSize) {
			err := s.lookUpBatch(ctx, collection, sourceSelection.GetCollectionOptions(namespace), ids, batch)
			if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
				return fmt.Errorf("no server responded within %s", lookupTimeout)
			}
			if err != nil {
				return mongoClient.Address.ClassifyFinalError(err)
			}
		}
		s.checkedNamespaces[name] = true
	}
	return nil
}

// lookUpBatch compares keys, because a collation can make the server return a document with another _id.
func (s *sourceState) lookUpBatch(
	ctx context.Context, collection *mongo.Collection, collectionOptions selection.CollectionOptions, ids *idList,
	batch []rawbson.Value,
) error {
	var operands bson.A
	for _, id := range batch {
		for _, operand := range []rawbson.Value{id, collectionOptions.GetDocumentID(id)} {
			if operand.Type != rawbson.Missing {
				operands = append(operands, bson.RawValue{Type: bson.Type(operand.Type), Value: operand.Data})
			}
		}
	}
	projection := bson.M{schema.KeyName: 1}
	for _, path := range collectionOptions.KeyFields {
		projection[path] = 1
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	cursor, err := collection.Find(ctx, bson.M{schema.KeyName: bson.M{"$in": operands}},
		options.Find().SetProjection(projection))
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	namespace := collection.Database().Name() + "." + collection.Name()
	for cursor.Next(ctx) {
		documentID := rawbson.Lookup(cursor.Current, schema.KeyName)
		for _, id := range []rawbson.Value{documentID, collectionOptions.BuildRowID(cursor.Current)} {
			key, _, err := change.AppendKey(nil, id)
			if keyIndex, isListed := ids.findKey(key); isListed && err == nil {
				s.existing[maintenance.DocumentRef{Namespace: namespace, KeyIndex: keyIndex}] = true
			}
		}
	}
	return cursor.Err()
}
