// Package scaffold implements the init command, which generates an initial pipeline config for a MongoDB deployment.
package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"golang.org/x/sync/errgroup"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/client"
	"github.com/kyma-connect/kyma-connect/internal/mongodb/selection"
	"github.com/kyma-connect/kyma-connect/internal/storage/warehouse"
)

// passwordRef is the secret_ref of the generated pipeline.
const passwordRef = "$env:" + passwordVariable

const passwordVariable = "MONGO_PASSWORD"

// Options holds the flags of the init command.
type Options struct {
	TLS       string
	Warehouse warehouse.Config
}

// deploymentInfo holds the inputs from which the pipeline config is generated.
type deploymentInfo struct {
	Options
	address     *client.Address
	server      client.ServerInfo
	features    client.Features
	databases   []string
	collections []sizedCollection
	// otherDatabases lists the existing databases. It is set only if the URL's database has no collections.
	otherDatabases []string
}

type sizedCollection struct {
	client.CollectionInfo
	// size is nil if $collStats failed or does not apply to the collection.
	size *collectionSize
}

type collectionSize struct {
	DocumentCount int64 `bson:"documents"`
	ByteCount     int64 `bson:"bytes"`
}

// GeneratePipeline connects to url and returns a pipeline config that replicates the URL's database to tables. If url
// has a user but no password, the password is read from passwordVariable, as in the generated pipeline.
func GeneratePipeline(ctx context.Context, url string, flags Options) (string, error) {
	if err := applyDefaultCatalog(flags.Warehouse).Validate(); err != nil {
		return "", err
	}
	address, err := client.ParseAddress(url, "", flags.TLS, client.DefaultPoolSize)
	if err == nil && address.IsPasswordMissing() {
		address, err = client.ParseAddress(url, passwordRef, flags.TLS, client.DefaultPoolSize)
	}
	if err != nil {
		return "", err
	}
	mongoClient, err := address.Connect()
	if err != nil {
		return "", address.ClassifyFinalError(err)
	}
	defer mongoClient.Close(ctx)
	deployment := &deploymentInfo{Options: flags, address: address}
	if err := deployment.inspectDeployment(ctx, mongoClient); err != nil {
		return "", address.ClassifyFinalError(err)
	}
	return deployment.formatPipeline(), nil
}

func (d *deploymentInfo) inspectDeployment(ctx context.Context, mongoClient *client.Client) (err error) {
	if d.server, err = mongoClient.GetServerInfo(ctx); err != nil {
		return err
	}
	if d.features, err = mongoClient.GetFeatures(ctx); err != nil {
		return err
	}
	urlDatabase := d.address.Database()
	if urlDatabase == "admin" { // In a URL, admin only specifies the authentication database.
		urlDatabase = ""
	}
	namespaceSelection, err := selection.New(selection.Config{DefaultDatabase: cmp.Or(urlDatabase, "*")})
	if err != nil {
		return fmt.Errorf("invalid database %q in the URL: %w", urlDatabase, err)
	}
	listings, err := mongoClient.ListSelectedCollections(ctx, namespaceSelection)
	if err != nil {
		return err
	}
	if urlDatabase != "" {
		d.databases = []string{urlDatabase}
	}
	d.collections = make([]sizedCollection, len(listings))
	var sizeQueries errgroup.Group
	sizeQueries.SetLimit(client.DefaultPoolSize)
	for i, listing := range listings {
		d.collections[i].CollectionInfo = listing
		if !slices.Contains(d.databases, listing.Database) {
			d.databases = append(d.databases, listing.Database)
		}
		if listing.IsStreamable() {
			sizeQueries.Go(func() error {
				d.collections[i].size = getCollectionSize(ctx, mongoClient, listing)
				return ctx.Err()
			})
		}
	}
	if err := sizeQueries.Wait(); err != nil || len(listings) > 0 {
		return err
	}
	if urlDatabase == "" {
		return errors.New("the server has no database that this user can read: " +
			"name one in the URL, as in mongodb://localhost:27017/shop")
	}
	// The names are used only in a hint, so an error is ignored.
	d.otherDatabases, _ = mongoClient.ListAuthorizedDatabases(ctx)
	d.otherDatabases = slices.DeleteFunc(d.otherDatabases, selection.IsInternalDatabase)
	return nil
}

func getCollectionSize(ctx context.Context, mongoClient *client.Client, listing client.CollectionInfo) *collectionSize {
	db := mongoClient.Database(listing.Database, options.Database().SetReadConcern(readconcern.Local()))
	cursor, err := db.Collection(listing.Name).Aggregate(ctx, []bson.M{
		{"$collStats": bson.M{"storageStats": bson.M{}}},
		// $collStats returns one document per shard.
		{"$group": bson.M{
			"_id":       nil,
			"documents": bson.M{"$sum": "$storageStats.count"},
			"bytes":     bson.M{"$sum": "$storageStats.size"},
		}},
	})
	var sizes []collectionSize
	if err != nil || cursor.All(ctx, &sizes) != nil || len(sizes) != 1 {
		return nil
	}
	return &sizes[0]
}
