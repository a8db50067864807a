package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// Fingerprint holds the identifiers of a deployment that the connected user can read. Checkpoints store it as JSON.
type Fingerprint struct {
	// ID never changes during the lifetime of a deployment, so two different IDs are two deployments. It is the
	// replicaSetId of a replica set. For a sharded cluster or a standalone server it is the UUID of
	// admin.system.version, or empty if the user may not list the admin database.
	ID string `json:"id,omitempty"`
	// Attributes are unique to a deployment but can change, so only a match is significant.
	Attributes []string `json:"attributes,omitempty"`
	// Shards holds the shard names of a sharded cluster.
	Shards []string `json:"shards,omitempty"`
}

// ReadFingerprint returns the Fingerprint of server. It needs the read role on database, and omits each identifier
// that the server does not support or does not permit the user to read.
func (c *Client) ReadFingerprint(ctx context.Context, server ServerInfo, database string) (*Fingerprint, error) {
	fingerprint := &Fingerprint{}
	readers := []func(context.Context, *Fingerprint) error{c.readHelloIdentifiers}
	if server.SetName == "" {
		readers = append(readers, c.readAdminUUID)
	}
	readers = append(readers, c.readUserID)
	for _, readIdentifiers := range readers {
		if err := c.IgnorePermanentError(readIdentifiers(ctx, fingerprint)); err != nil {
			return nil, err
		}
	}
	if !server.IsSharded() {
		return fingerprint, nil
	}
	var err error
	fingerprint.Shards, err = c.listShards(ctx, database)
	return fingerprint, c.IgnorePermanentError(err)
}

// IgnorePermanentError returns err if it is transient, and otherwise nil. It is for commands whose result is optional.
func (c *Client) IgnorePermanentError(err error) error {
	if fatal.IsFatal(c.Address.ClassifyError(err)) {
		return nil
	}
	return err
}

func (c *Client) readHelloIdentifiers(ctx context.Context, fingerprint *Fingerprint) error {
	// $replData requests the replication metadata that members exchange. It is undocumented, but replSetGetConfig,
	// the documented source of replicaSetId, needs more than the read role.
	command := bson.D{{Key: "hello", Value: 1}, {Key: "$replData", Value: 1}}
	response, err := c.Database("admin").RunCommand(ctx, command).Raw()
	if err != nil {
		return err
	}
	if id, ok := response.Lookup("$replData", "replicaSetId").ObjectIDOK(); ok && !id.IsZero() {
		fingerprint.ID = id.Hex()
	}
	if id, ok := response.Lookup("topologyVersion", "processId").ObjectIDOK(); ok && !id.IsZero() {
		fingerprint.Attributes = append(fingerprint.Attributes, "process:"+id.Hex())
	}
	// All routers and shards of a cluster share the signing key, until it rotates. keyId is 0 without authentication.
	if id, _ := response.Lookup("$clusterTime", "signature", "keyId").Int64OK(); id != 0 {
		fingerprint.Attributes = append(fingerprint.Attributes, fmt.Sprint("signing_key:", id))
	}
	return nil
}

func (c *Client) readAdminUUID(ctx context.Context, fingerprint *Fingerprint) error {
	collections, err := c.ListCollections(ctx, "admin")
	for _, collection := range collections {
		if collection.Name == "system.version" {
			fingerprint.ID = collection.UUID()
		}
	}
	return err
}

// readUserID adds the UUID of the connected user if fingerprint has no ID. mongorestore copies that UUID to other
// servers, so the attribute includes the hosts.
func (c *Client) readUserID(ctx context.Context, fingerprint *Fingerprint) error {
	if fingerprint.ID != "" {
		return nil
	}
	adminDatabase := c.Database("admin")
	status, err := adminDatabase.RunCommand(ctx, bson.D{{Key: "connectionStatus", Value: 1}}).Raw()
	user, isAuthenticated := status.Lookup("authInfo", "authenticatedUsers", "0").DocumentOK()
	if !isAuthenticated {
		return err
	}
	response, err := adminDatabase.RunCommand(ctx, bson.D{{Key: "usersInfo", Value: user}}).Raw()
	if _, id, ok := response.Lookup("users", "0", "userId").BinaryOK(); ok {
		fingerprint.Attributes = append(fingerprint.Attributes, fmt.Sprintf("user:%x@%s", id, c.Address))
	}
	return err
}

// listShards uses dbStats because the listShards command needs more than the read role.
func (c *Client) listShards(ctx context.Context, database string) ([]string, error) {
	var response struct {
		// StatsByShard has keys of the form NAME/HOST,HOST.
		StatsByShard map[string]bson.Raw `bson:"raw"`
	}
	err := c.Database(database).RunCommand(ctx, bson.D{{Key: "dbStats", Value: 1}}).Decode(&response)
	var names []string
	for _, address := range slices.Sorted(maps.Keys(response.StatsByShard)) {
		name, _, _ := strings.Cut(address, "/")
		names = append(names, name)
	}
	return names, err
}
