package client

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// writeChunkBytes bounds one write, so that a large request on a slow link counts as progress.
const writeChunkBytes = 256 << 10

// watchdog is the driver's dialer. It implements the timeout of every operation that has no deadline.
//
// A fixed timeout cannot work: an aggregation, or a change stream that scans much of the oplog, correctly sends nothing
// for any length of time. TCP keepalive and the driver's heartbeats do not detect a proxy that discards the data of
// established connections. So when connections have waited for socketTimeout, the watchdog queries the server, over a
// new connection, for the number of this client's requests that it is executing. If that number is too low, or the
// server does not respond, the watchdog closes every connection to it, and their operations fail with a network error.
type watchdog struct {
	socketTimeout time.Duration
	// probe inspects the server at address.
	probe func(ctx context.Context, address string) (serverActivity, error)
	// lastTimeout is the latest timeout, and isTimedOut is true from then until a server sends data.
	lastTimeout atomic.Pointer[error]
	isTimedOut  atomic.Bool

	mu      sync.Mutex
	servers map[string]*watchedServer
}

type watchedServer struct {
	address string
	// connections is guarded by watchdog.mu.
	connections map[*watchedConn]struct{}
	// checkMu is locked during a check, and guards the fields below.
	checkMu sync.Mutex
	// hadMissingRequests is true if the previous check found fewer executing requests than waiting connections.
	hadMissingRequests bool
	// activity is the result of the previous check's probe, if it made one.
	activity serverActivity
}

// DialContext implements options.ContextDialer.
func (w *watchdog) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.servers[address] == nil {
		w.servers[address] = &watchedServer{address: address, connections: map[*watchedConn]struct{}{}}
	}
	connection := &watchedConn{Conn: conn, watchdog: w, server: w.servers[address]}
	connection.server.connections[connection] = struct{}{}
	return connection, nil
}

// monitorServers checks every server four times per socketTimeout, until ctx ends.
func (w *watchdog) monitorServers(ctx context.Context) {
	ticker := time.NewTicker(w.socketTimeout / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		w.mu.Lock()
		for _, server := range w.servers {
			go w.checkServer(ctx, server)
		}
		w.mu.Unlock()
	}
}

func (w *watchdog) checkServer(ctx context.Context, server *watchedServer) {
	if !server.checkMu.TryLock() {
		return
	}
	defer server.checkMu.Unlock()
	cutoff := time.Now().Add(-w.socketTimeout)
	if w.countWaitingConnections(server, cutoff) == 0 {
		server.hadMissingRequests = false
		server.activity = serverActivity{}
		return
	}
	activity, err := w.probe(ctx, server.address)
	waitingCount := w.countWaitingConnections(server, cutoff)
	switch {
	case waitingCount == 0 || ctx.Err() != nil:
		server.hadMissingRequests = false
	case err != nil:
		w.closeConnections(server, w.socketTimeout, "a new connection failed too")
	case len(activity.operations) == 0:
		if w.countWaitingConnections(server, time.Now().Add(-unverifiedTimeoutFactor*w.socketTimeout)) > 0 {
			w.closeConnections(server, unverifiedTimeoutFactor*w.socketTimeout,
				"the server does not report its operations")
		}
	default:
		w.checkActivity(server, activity, waitingCount)
	}
}

// unverifiedTimeoutFactor multiplies socketTimeout for a server that responds, but cannot report its operations.
const unverifiedTimeoutFactor = 30

// checkActivity closes the connections if two consecutive probes find fewer executing requests than waitingCount. One
// probe is not sufficient, since a response may be in transit.
func (w *watchdog) checkActivity(server *watchedServer, activity serverActivity, waitingCount int) {
	previousActivity := server.activity
	server.activity = activity
	if len(previousActivity.operations) == 0 {
		return
	}
	operationCount, blockedCount := activity.countOperationsSince(previousActivity)
	cause := "the server is not executing the request, so a proxy or firewall may have discarded it"
	if blockedCount > 0 {
		cause = "the read waits for the server's majority commit point, which is not advancing"
	}
	hasMissingRequests := operationCount-blockedCount < waitingCount
	if hasMissingRequests && server.hadMissingRequests {
		w.closeConnections(server, w.socketTimeout, cause)
		hasMissingRequests = false
	}
	server.hadMissingRequests = hasMissingRequests
}

// countWaitingConnections returns the number of connections whose read or write started before cutoff.
func (w *watchdog) countWaitingConnections(server *watchedServer, cutoff time.Time) (count int) {
	for _, conn := range w.listConnections(server) {
		waitingSince := conn.waitingSince.Load()
		if waitingSince != 0 && waitingSince <= int64(cutoff.Sub(clockOrigin)) {
			count++
		}
	}
	return count
}

func (w *watchdog) listConnections(server *watchedServer) []*watchedConn {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(server.connections))
}

// closeConnections closes every connection to server. That includes the idle ones, since each retry would otherwise
// check one out and wait for another timeout.
func (w *watchdog) closeConnections(server *watchedServer, timeout time.Duration, cause string) {
	err := fmt.Errorf("request to %s timed out after %s (socketTimeoutMS): %s", server.address, timeout, cause)
	w.lastTimeout.Store(new(error(UnreachableError{err, true})))
	for _, conn := range w.listConnections(server) {
		conn.closeCause.Store(&err)
		_ = conn.Close()
	}
	w.isTimedOut.Store(true)
}

// clockOrigin makes watchedConn.waitingSince monotonic.
var clockOrigin = time.Now()

// watchedConn records how long a read or a write has been blocked. The driver never does both at once.
type watchedConn struct {
	net.Conn
	watchdog *watchdog
	server   *watchedServer
	// waitingSince is in nanoseconds after clockOrigin. It is 0 unless a call with no deadline is in progress.
	waitingSince                      atomic.Int64
	hasReadDeadline, hasWriteDeadline atomic.Bool
	closeCause                        atomic.Pointer[error]
}

func (c *watchedConn) Read(buffer []byte) (int, error) {
	n, err := c.monitorTransfer(c.Conn.Read, buffer, c.hasReadDeadline.Load())
	if n > 0 && c.watchdog.isTimedOut.Load() {
		c.watchdog.isTimedOut.Store(false)
	}
	return n, err
}

func (c *watchedConn) Write(buffer []byte) (byteCount int, err error) {
	for chunk := range slices.Chunk(buffer, writeChunkBytes) {
		n, err := c.monitorTransfer(c.Conn.Write, chunk, c.hasWriteDeadline.Load())
		byteCount += n
		if err != nil {
			return byteCount, err
		}
	}
	return byteCount, nil
}

func (c *watchedConn) monitorTransfer(
	transfer func([]byte) (int, error), buffer []byte, hasDeadline bool,
) (int, error) {
	if !hasDeadline {
		c.waitingSince.Store(int64(time.Since(clockOrigin)))
		defer c.waitingSince.Store(0)
	}
	n, err := transfer(buffer)
	if cause := c.closeCause.Load(); err != nil && cause != nil {
		return n, *cause
	}
	return n, err
}

func (c *watchedConn) SetReadDeadline(deadline time.Time) error {
	c.hasReadDeadline.Store(!deadline.IsZero())
	return c.Conn.SetReadDeadline(deadline)
}

func (c *watchedConn) SetWriteDeadline(deadline time.Time) error {
	c.hasWriteDeadline.Store(!deadline.IsZero())
	return c.Conn.SetWriteDeadline(deadline)
}

func (c *watchedConn) Close() error {
	c.watchdog.mu.Lock()
	delete(c.server.connections, c)
	c.watchdog.mu.Unlock()
	return c.Conn.Close()
}
