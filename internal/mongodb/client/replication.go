package client

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// ReplicationProgress is the progress of a replica set member. It is zero for any other server.
type ReplicationProgress struct {
	// LastWrite is the time of the member's latest write, and CommitPoint is its majority commit point.
	LastWrite, CommitPoint bson.Timestamp
}

// GetReplicationProgress returns the progress of the primary.
func (c *Client) GetReplicationProgress(ctx context.Context) (ReplicationProgress, error) {
	return getReplicationProgress(ctx, c.Client)
}

func getReplicationProgress(ctx context.Context, client *mongo.Client) (ReplicationProgress, error) {
	response, err := client.Database("admin").RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Raw()
	if err != nil {
		return ReplicationProgress{}, err
	}
	getTimestamp := func(name string) bson.Timestamp {
		seconds, ordinal, _ := response.Lookup("lastWrite", name, "ts").TimestampOK()
		return bson.Timestamp{T: seconds, I: ordinal}
	}
	return ReplicationProgress{LastWrite: getTimestamp("opTime"), CommitPoint: getTimestamp("majorityOpTime")}, nil
}
