package mongod

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Backup contains the collections and the oplog of a replica set. A server that is restored from it accepts the resume
// tokens of the original server, even if their versions differ.
type Backup struct {
	SetName     string             `bson:"set_name"`
	Collections []BackupCollection `bson:"collections"`
	// Oplog entries have no election term, so that they precede those of the restored set.
	Oplog []bson.Raw `bson:"oplog"`
}

// BackupCollection is one collection of a Backup.
type BackupCollection struct {
	Database  string      `bson:"database"`
	Name      string      `bson:"name"`
	UUID      bson.Binary `bson:"uuid"`
	Documents []bson.Raw  `bson:"documents"`
}

// StartFromBackup starts a replica set of one member with the content of backup.
func StartFromBackup(backup Backup) (_ *Server, err error) {
	server, err := StartStandalone()
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			server.Stop()
		}
	}()
	// Only a standalone server accepts writes to its oplog.
	if err := backup.insertInto(context.Background(), server.Client); err != nil {
		return nil, err
	}
	if err := server.RunAdminCommand(bson.D{{Key: "fsync", Value: 1}}); err != nil {
		return nil, err
	}
	server.Kill()
	server.commandLine = append(server.commandLine, "--replSet", backup.SetName)
	if err := server.startProcess(); err != nil {
		return nil, err
	}
	return server, server.initiateReplicaSet(backup.SetName)
}

func (b Backup) insertInto(ctx context.Context, client *mongo.Client) error {
	// The default index version of applyOps is 1, which cannot hold a Decimal128.
	idIndex := bson.M{"v": 2, "key": bson.M{"_id": 1}, "name": "_id_"}
	for _, collection := range b.Collections {
		createCommand := bson.M{
			"op": "c",
			"ns": collection.Database + ".$cmd",
			"ui": collection.UUID,
			"o":  bson.D{{Key: "create", Value: collection.Name}, {Key: "idIndex", Value: idIndex}},
		}
		applyOps := bson.M{"applyOps": bson.A{createCommand}}
		if err := client.Database("admin").RunCommand(ctx, applyOps).Err(); err != nil {
			return fmt.Errorf("create %s: %w", collection.Name, err)
		}
		target := client.Database(collection.Database).Collection(collection.Name)
		if _, err := target.InsertMany(ctx, collection.Documents); err != nil {
			return fmt.Errorf("insert into %s: %w", collection.Name, err)
		}
	}
	local := client.Database("local")
	createCommand := bson.D{
		{Key: "create", Value: "oplog.rs"}, {Key: "capped", Value: true}, {Key: "size", Value: 1 << 30},
	}
	if err := local.RunCommand(ctx, createCommand).Err(); err != nil {
		return fmt.Errorf("create the oplog: %w", err)
	}
	// InsertMany would add an _id to each entry.
	return local.RunCommand(ctx, bson.D{{Key: "insert", Value: "oplog.rs"}, {Key: "documents", Value: b.Oplog}}).Err()
}
