package main

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/kyma-connect/kyma-connect/tests/shapes"
)

// runLoadCommand fills a database on the server that args names, for manual profiling.
func runLoadCommand(ctx context.Context, args []string) error {
	if len(args) != 4 || args[0] != "load" {
		return errors.New("usage: bench [flags] [load SHAPE URL DATABASE]")
	}
	shape, err := shapes.Find(args[1])
	if err != nil {
		return err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(args[2]))
	if err != nil {
		return err
	}
	documentCount := shape.CountDocuments(*megabytes)
	if err = shape.Load(ctx, client.Database(args[3]), documentCount); err == nil {
		fmt.Printf("Loaded %d documents into %s.\n", documentCount, args[3])
	}
	return err
}
