package client

import (
	"context"
	"io"
	"math"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestWatchdogTimesOutOnlyRequestsThatAreNotExecuting(t *testing.T) {
	const responseDelay = 3 * time.Hour
	// newProbe returns a probe that reports its own operation, operations, and the result of getCommitPoint.
	newProbe := func(getCommitPoint func() int64, operations ...currentOperation) func() (serverActivity, error) {
		return func() (serverActivity, error) {
			probeOperation := currentOperation{ID: time.Now().String()}
			commitPoint := bson.Timestamp{T: uint32(getCommitPoint())}
			return serverActivity{append(operations, probeOperation), commitPoint}, nil
		}
	}
	getStalledCommitPoint := func() int64 { return 1 }
	getAdvancingCommitPoint := func() int64 { return time.Now().Unix() }
	causalRead := currentOperation{ID: "1", AfterClusterTime: bson.Timestamp{T: math.MaxUint32}}
	for name, testCase := range map[string]struct {
		probe           func() (serverActivity, error)
		expectedElapsed time.Duration
		expectedError   string
	}{
		"executing":     {newProbe(getStalledCommitPoint, currentOperation{ID: "1"}), responseDelay, ""},
		"not executing": {newProbe(getAdvancingCommitPoint), 35 * time.Second, "is not executing"},
		"commit point stalled": {
			newProbe(getStalledCommitPoint, causalRead), 35 * time.Second, "majority commit point",
		},
		"commit point lagging": {newProbe(getAdvancingCommitPoint, causalRead), responseDelay, ""},
		"unreachable": {
			func() (serverActivity, error) { return serverActivity{}, io.EOF },
			25 * time.Second, "a new connection failed",
		},
		"not reported": {
			func() (serverActivity, error) { return serverActivity{}, nil },
			10 * time.Minute, "does not report",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &watchedServer{connections: map[*watchedConn]struct{}{}}
				dialer := &watchdog{
					socketTimeout: defaultSocketTimeout,
					servers:       map[string]*watchedServer{"": server},
					probe:         func(context.Context, string) (serverActivity, error) { return testCase.probe() },
				}
				clientEnd, serverEnd := net.Pipe()
				conn := &watchedConn{Conn: clientEnd, watchdog: dialer, server: server}
				server.connections[conn] = struct{}{}
				go dialer.monitorServers(t.Context())
				time.Sleep(time.Second)
				defer time.AfterFunc(responseDelay, func() { _, _ = serverEnd.Write([]byte{1}) }).Stop()

				startTime := time.Now()
				_, err := conn.Read(make([]byte, 1))
				assert.InDelta(t, testCase.expectedElapsed.Seconds(), time.Since(startTime).Seconds(), 5)
				if testCase.expectedError == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, testCase.expectedError)
				}
			})
		})
	}
}
