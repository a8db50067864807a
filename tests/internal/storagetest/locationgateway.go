package storagetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// LocationPolicy is how a REST catalog treats the location in a request that creates a table.
type LocationPolicy struct {
	// Assign returns the location of a table whose request has none. If it is nil, such a request is rejected, as by
	// the REST endpoint of Glue.
	Assign func(namespace, table string) string
	// RejectsLocation rejects a request that has a location, as Polaris does for one that it would not assign.
	RejectsLocation bool
	// RequiresPurge rejects a drop that keeps the table's files, as S3 Tables does.
	RequiresPurge bool
}

// LocationGateway is a proxy that applies a LocationPolicy in front of a REST catalog that accepts any location.
type LocationGateway struct {
	URL string
	// SentLocationCount counts the requests in which the client has sent a location.
	SentLocationCount atomic.Int32
}

// StartLocationGateway returns a LocationGateway in front of target.
func StartLocationGateway(t *testing.T, target string, policy LocationPolicy) *LocationGateway {
	t.Helper()
	address, err := url.Parse(target)
	require.NoError(t, err)
	proxy := NewReverseProxy(address)
	gateway := &LocationGateway{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status, message := gateway.applyPolicy(r, policy); status != 0 {
			http.Error(w, fmt.Sprintf(`{"error": {"message": %q, "code": %d}}`, message, status), status)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	gateway.URL = server.URL
	return gateway
}

// applyPolicy returns the status with which policy rejects r, or 0. It adds the assigned location to the body of r.
func (g *LocationGateway) applyPolicy(r *http.Request, policy LocationPolicy) (status int, message string) {
	if r.Method == http.MethodDelete && policy.RequiresPurge && r.URL.Query().Get("purgeRequested") != "true" {
		return http.StatusBadRequest, "tables can be dropped only with purge"
	}
	if r.Method != http.MethodPost || path.Base(r.URL.Path) != "tables" {
		return 0, ""
	}
	var request jsonObject
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	location, _ := request["location"].(string)
	switch {
	case location != "":
		g.SentLocationCount.Add(1)
		if policy.RejectsLocation {
			return http.StatusForbidden, "the location is not allowed"
		}
	case policy.Assign == nil:
		return http.StatusBadRequest, "the location is required"
	default:
		request["location"] = policy.Assign(path.Base(path.Dir(r.URL.Path)), fmt.Sprint(request["name"]))
	}
	body, _ := json.Marshal(request) // request was decoded from JSON.
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.ContentLength = int64(len(body))
	return 0, ""
}
