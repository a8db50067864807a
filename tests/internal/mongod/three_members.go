package mongod

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// StartThreeMemberSet starts a replica set. The result's Host lists all members, and its Client connects to the current
// primary. Each member has the tag n, whose value is its index in Members. Members[0] is primary until a test calls
// ElectPrimary, because the election timeout is one day.
func StartThreeMemberSet(name string) (_ *Server, err error) {
	set := &Server{}
	defer func() {
		if err != nil {
			set.Stop()
		}
	}()
	var hosts []string
	var members bson.A
	for i := range 3 {
		member, err := (&Server{canBeSecondary: true}).startOnFreePort("mongod", []string{"--replSet", name})
		if err != nil {
			return nil, err
		}
		set.Members = append(set.Members, member)
		hosts = append(hosts, member.Host)
		members = append(members, bson.M{"_id": i, "host": member.Host, "tags": bson.M{"n": strconv.Itoa(i)}})
	}
	set.Host = strings.Join(hosts, ",")
	const oneDayMillis = 24 * 3600 * 1000
	config := bson.M{"_id": name, "members": members, "settings": bson.M{
		"electionTimeoutMillis":      oneDayMillis,
		"heartbeatIntervalMillis":    250,
		"chainingAllowed":            false,
		"catchUpTakeoverDelayMillis": -1,
	}}
	if err := set.Members[0].RunAdminCommand(bson.D{{Key: "replSetInitiate", Value: config}}); err != nil {
		return nil, err
	}
	if set.Client, err = mongo.Connect(options.Client().SetHosts(hosts)); err != nil {
		return nil, err
	}
	if err := set.ElectPrimary(set.Members[0]); err != nil {
		return nil, err
	}
	return set, set.WaitForReplication()
}

// ElectPrimary makes member the primary of this replica set. It returns when Client sends its commands to member,
// because the driver does not retry every write that it has sent to the previous primary.
func (s *Server) ElectPrimary(member *Server) error {
	stepUp := func() error { return member.RunAdminCommand(bson.D{{Key: "replSetStepUp", Value: 1}}) }
	if err := member.retryOperation(stepUp); err != nil {
		return err
	}
	return s.waitForHello(func(response helloResponse) error {
		if response.Host != member.Host {
			return fmt.Errorf("expected the primary %s, got %s", member.Host, response.Host)
		}
		return checkWritable(response)
	})
}

// WaitForReplication waits until every member has replicated all earlier writes.
func (s *Server) WaitForReplication() error {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	allMembers := options.Database().SetWriteConcern(&writeconcern.WriteConcern{W: len(s.Members)})
	_, err := s.Client.Database("mongod", allMembers).Collection("barriers").InsertOne(ctx, bson.D{})
	return err
}
