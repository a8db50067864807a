package storagetest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Gateway is a proxy in front of a REST catalog that rejects some requests, as an access policy does.
type Gateway struct {
	URL  string
	rule atomic.Pointer[rejectionRule]
}

type rejectionRule struct {
	pattern *regexp.Regexp
	status  int
	isJSON  bool
}

// StartGateway returns a Gateway that forwards every request to target.
func StartGateway(t *testing.T, target string) *Gateway {
	t.Helper()
	address, err := url.Parse(target)
	require.NoError(t, err)
	proxy := NewReverseProxy(address)
	gateway := &Gateway{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rule := gateway.rule.Load()
		switch {
		case rule == nil || !rule.pattern.MatchString(r.Method+" "+r.URL.Path):
			proxy.ServeHTTP(w, r)
		case rule.isJSON:
			body := fmt.Sprintf(`{"error": {"message": "rejected by policy", "code": %d}}`, rule.status)
			http.Error(w, body, rule.status)
		default:
			http.Error(w, "<html>rejected by policy</html>", rule.status)
		}
	}))
	t.Cleanup(server.Close)
	gateway.URL = server.URL
	return gateway
}

// RejectWithJSON responds with status and an Iceberg error to each request whose "METHOD PATH" matches pattern.
func (g *Gateway) RejectWithJSON(pattern string, status int) {
	g.rule.Store(&rejectionRule{pattern: regexp.MustCompile(pattern), status: status, isJSON: true})
}

// RejectWithHTML is Reject with the error page of a web server.
func (g *Gateway) RejectWithHTML(pattern string, status int) {
	g.rule.Store(&rejectionRule{pattern: regexp.MustCompile(pattern), status: status})
}

// AllowAll removes the rule.
func (g *Gateway) AllowAll() { g.rule.Store(nil) }
