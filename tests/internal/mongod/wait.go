package mongod

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// waitTimeout is the maximum duration of any wait for a server.
const waitTimeout = 2 * time.Minute

type helloResponse struct {
	// Host is the address of the replica set member that responded.
	Host          string         `bson:"me"`
	IsWritable    bool           `bson:"isWritablePrimary"`
	OperationTime bson.Timestamp `bson:"operationTime"`
}

func checkWritable(response helloResponse) error {
	if !response.IsWritable {
		return errors.New("isWritablePrimary is false")
	}
	return nil
}

// checkClusterTime fails until a replica set that requires authentication has generated the key that signs its cluster
// time. It omits that time from its responses until then.
func checkClusterTime(response helloResponse) error {
	if response.OperationTime.IsZero() {
		return errors.New("the response to hello has no operationTime")
	}
	return nil
}

// waitForHello waits until the server responds to hello, and checkResponse, which may be nil, accepts the response.
func (s *Server) waitForHello(checkResponse func(helloResponse) error) error {
	return s.retryOperation(func() error {
		// The timeout ends the server selection, so that the exit of the process is detected.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		var response helloResponse
		err := s.Client.Database("admin").RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&response)
		if err != nil || checkResponse == nil {
			return err
		}
		return checkResponse(response)
	})
}

// retryOperation calls operation until it succeeds, the server's process exits, or waitTimeout expires.
func (s *Server) retryOperation(operation func() error) error {
	deadline := time.Now().Add(waitTimeout)
	for {
		err := operation()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("timed out after %s while waiting for the server at %s: %w", waitTimeout, s.Host, err)
		}
		select {
		case <-s.exited:
			serverLog, _ := os.ReadFile(s.logPath())
			return fmt.Errorf("%s exited; end of its log: %s",
				s.commandLine[0], serverLog[max(0, len(serverLog)-2000):])
		case <-time.After(20 * time.Millisecond):
		}
	}
}
