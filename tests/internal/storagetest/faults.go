package storagetest

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/mongodb/mongomock"
)

// Fault is a failure that a proxy injects into a request.
type Fault string

// The server executes the request for each Fault except FaultRejectRequest.
const (
	// FaultRejectRequest responds with 503, or closes the connection, without forwarding the request.
	FaultRejectRequest Fault = "reject-request"
	// FaultErrorResponse replaces the response with a 500, or closes the connection.
	FaultErrorResponse Fault = "error-response"
	// FaultDropResponse discards the response.
	FaultDropResponse Fault = "drop-response"
	// FaultDuplicateRequest sends the request and each later one twice, and returns the second response (HTTP only).
	FaultDuplicateRequest Fault = "duplicate-request"
	// FaultDelayRequest forwards the request after the client's timeout, just before its retry (HTTP only).
	FaultDelayRequest Fault = "delay-request"
	// FaultKillClient discards the response, and rejects each later request. See ArmKill.
	FaultKillClient Fault = "kill-client"
)

// FaultInjector injects Fault into one of the requests that pass through its proxies.
type FaultInjector struct {
	Fault             Fault
	isArmed           atomic.Bool
	remainingRequests atomic.Int64
	mu                sync.Mutex
	// delayedRequests maps a request signature to the function that forwards the delayed request.
	delayedRequests map[string]func()
	cancelClient    atomic.Pointer[context.CancelFunc]
}

// Arm selects the request to fail. The next request has requestNumber 1.
func (f *FaultInjector) Arm(requestNumber int) {
	f.remainingRequests.Store(int64(requestNumber))
	f.isArmed.Store(true)
}

// ArmKill is Arm for FaultKillClient. The selected request calls cancelClient, which ends the retries.
func (f *FaultInjector) ArmKill(requestNumber int, cancelClient context.CancelFunc) {
	f.cancelClient.Store(&cancelClient)
	f.Arm(requestNumber)
}

// Disarm forwards the delayed requests, and reports whether the selected request has arrived.
func (f *FaultInjector) Disarm() bool {
	f.isArmed.Store(false)
	hasArrived := f.remainingRequests.Load() <= 0
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, forwardRequest := range f.delayedRequests {
		forwardRequest()
	}
	f.delayedRequests = nil
	return hasArrived
}

func (f *FaultInjector) getNextFault() Fault {
	remainingRequests := f.remainingRequests.Add(-1)
	if f.isArmed.Load() && f.Fault == FaultKillClient && remainingRequests <= 0 {
		if remainingRequests < 0 {
			return FaultRejectRequest
		}
		(*f.cancelClient.Load())()
		return FaultErrorResponse
	}
	if f.isArmed.Load() && (remainingRequests == 0 || remainingRequests < 0 && f.Fault == FaultDuplicateRequest) {
		return f.Fault
	}
	return ""
}

// StartHTTPProxy returns the URL of a proxy to target.
func (f *FaultInjector) StartHTTPProxy(t *testing.T, target string) string {
	t.Helper()
	targetURL, err := url.Parse(target)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(targetURL)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		originalRequest := r.Clone(context.Background())
		forwardTo := func(w http.ResponseWriter) {
			requestCopy := originalRequest.Clone(context.Background())
			requestCopy.Body = io.NopCloser(bytes.NewReader(body))
			proxy.ServeHTTP(w, requestCopy)
		}
		forwardAndDiscard := func() { forwardTo(httptest.NewRecorder()) }
		signature := r.Method + r.URL.Path + r.Header.Get("X-Amz-Target")
		fault := f.getNextFault()
		f.swapDelayedRequest(signature, fault == FaultDelayRequest, forwardAndDiscard)
		if fault == FaultErrorResponse || fault == FaultDropResponse || fault == FaultDuplicateRequest {
			forwardAndDiscard()
		}
		switch fault {
		case FaultRejectRequest:
			w.WriteHeader(http.StatusServiceUnavailable)
		case FaultErrorResponse:
			http.Error(w, `{"error": {"message": "Requirement failed, or not", "code": 500}}`,
				http.StatusInternalServerError)
		case FaultDropResponse, FaultDelayRequest:
			<-r.Context().Done()
		default:
			forwardTo(w)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// swapDelayedRequest forwards the delayed request that has signature. If isDelayed is true, it stores forwardRequest.
func (f *FaultInjector) swapDelayedRequest(signature string, isDelayed bool, forwardRequest func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if forwardDelayed := f.delayedRequests[signature]; forwardDelayed != nil {
		forwardDelayed()
		delete(f.delayedRequests, signature)
	}
	if isDelayed {
		f.delayedRequests = map[string]func(){signature: forwardRequest}
	}
}

// StartTCPProxy returns the address of a proxy to host. The proxy counts each read from a client as one request.
func (f *FaultInjector) StartTCPProxy(t *testing.T, host string) string {
	t.Helper()
	return mongomock.Listen(t, func(client net.Conn) { f.relayConnection(client, host) })
}

func (f *FaultInjector) relayConnection(client net.Conn, host string) {
	server, err := net.Dial("tcp", host)
	if err != nil {
		return
	}
	defer server.Close()
	var isFaultInjected atomic.Bool
	go func() {
		for response := make([]byte, 64<<10); ; {
			n, err := server.Read(response)
			if isFaultInjected.Load() && f.Fault == FaultDropResponse {
				return
			} else if err != nil || isFaultInjected.Load() {
				_ = client.Close()
				return
			}
			_, _ = client.Write(response[:n])
		}
	}()
	for request := make([]byte, 64<<10); ; {
		n, err := client.Read(request)
		if err != nil {
			return
		}
		switch f.getNextFault() {
		case FaultRejectRequest:
			return
		case FaultErrorResponse, FaultDropResponse:
			isFaultInjected.Store(true)
		}
		_, _ = server.Write(request[:n])
	}
}
