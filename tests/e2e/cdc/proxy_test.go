package cdc

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/mongomock"
	"github.com/kyma-connect/kyma-connect/tests/internal/fixture"
)

// tcpProxy is a loopback TCP proxy that records the server's responses. It can discard data while its connections stay
// open, and can switch to another server.
type tcpProxy struct {
	address         string
	responses       fixture.SyncBuffer
	isDiscardingAll atomic.Bool
	// isDiscardingAggregates makes the proxy discard each aggregate command that is not from a probe.
	isDiscardingAggregates atomic.Bool

	mu            sync.Mutex
	targetAddress string
	connections   []*proxyConnection
}

type proxyConnection struct {
	client net.Conn
	// hasAppName is true if the handshake contained the appName kyma-connect. That of a watchdog probe does not.
	hasAppName  atomic.Bool
	isDiscarded atomic.Bool
}

func startProxy(t *testing.T, targetAddress string) *tcpProxy {
	t.Helper()
	proxy := &tcpProxy{targetAddress: targetAddress}
	proxy.address = mongomock.Listen(t, proxy.relayConnection)
	return proxy
}

// connectThroughProxy sets the input's url to a new proxy of env.Server. urlOptions is appended to the URL.
func connectThroughProxy(env *fixture.Environment, urlOptions string) *tcpProxy {
	env.T.Helper()
	proxy := startProxy(env.T, env.Server.Host)
	env.Input["url"] = "mongodb://" + proxy.address + "/" + env.DatabaseName + "?directConnection=true" + urlOptions
	return proxy
}

func (p *tcpProxy) relayConnection(client net.Conn) {
	connection := &proxyConnection{client: client}
	p.mu.Lock()
	p.connections = append(p.connections, connection)
	targetAddress := p.targetAddress
	p.mu.Unlock()
	server, err := net.Dial("tcp", targetAddress)
	if err != nil {
		return
	}
	isDiscarded := func([]byte) bool { return p.isDiscardingAll.Load() || connection.isDiscarded.Load() }
	go forwardData(io.TeeReader(server, &p.responses), client, isDiscarded)
	forwardData(client, server, func(request []byte) bool {
		if bytes.Contains(request, []byte("kyma-connect\x00")) {
			connection.hasAppName.Store(true)
		}
		isAggregate := connection.hasAppName.Load() && bytes.Contains(request, []byte("aggregate\x00"))
		return isDiscarded(request) || (isAggregate && p.isDiscardingAggregates.Load())
	})
}

// forwardData copies each read for which isDiscarded returns false. It closes destination after an I/O error.
func forwardData(source io.Reader, destination net.Conn, isDiscarded func(data []byte) bool) {
	defer destination.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := source.Read(buffer)
		if err != nil {
			return
		}
		if isDiscarded(buffer[:n]) {
			continue
		}
		if _, err := destination.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// discardEstablished discards all further data of the established connections. It does not affect new connections, or
// a probe that is in progress, whose failure would make the watchdog report an unreachable server.
func (p *tcpProxy) discardEstablished() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, connection := range p.connections {
		connection.isDiscarded.Store(connection.hasAppName.Load())
	}
}

// switchTarget closes the established connections, and forwards new connections to targetAddress.
func (p *tcpProxy) switchTarget(targetAddress string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targetAddress = targetAddress
	for _, connection := range p.connections {
		_ = connection.client.Close()
	}
}
