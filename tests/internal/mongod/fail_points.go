package mongod

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// SetFailPoint sets one of the server's fail points. mode is "alwaysOn", "off" or a document such as {times: 2}.
func (s *Server) SetFailPoint(name string, mode any, data bson.M) error {
	_, err := s.configureFailPoint(name, mode, data)
	return err
}

// configureFailPoint returns the number of times that the server has entered the fail point before the call. It
// retries the command, because a member closes its connections when it starts a rollback.
func (s *Server) configureFailPoint(name string, mode any, data bson.M) (entryCount int64, err error) {
	command := bson.D{{Key: "configureFailPoint", Value: name}, {Key: "mode", Value: mode}}
	if data != nil {
		command = append(command, bson.E{Key: "data", Value: data})
	}
	var response struct {
		EntryCount int64 `bson:"count"`
	}
	err = s.retryOperation(func() error {
		return s.Client.Database("admin").RunCommand(context.Background(), command).Decode(&response)
	})
	return response.EntryCount, err
}

// PauseReplication makes this secondary discard the oplog entries that it receives, until resume is called.
//
// The primary must have received a write in between. resume waits until the secondary has stopped its oplog fetch,
// since it could otherwise still apply a response that it had received but not read.
func (s *Server) PauseReplication() (resume func() error, err error) {
	const failPoint = "stopReplProducer"
	entryCount, err := s.configureFailPoint(failPoint, "alwaysOn", nil)
	return func() error {
		waitErr := s.RunAdminCommand(bson.D{
			{Key: "waitForFailPoint", Value: failPoint},
			{Key: "timesEntered", Value: entryCount + 1},
			{Key: "maxTimeMS", Value: waitTimeout.Milliseconds()},
		})
		return errors.Join(waitErr, s.SetFailPoint(failPoint, "off", nil))
	}, err
}
