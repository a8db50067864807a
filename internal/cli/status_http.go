package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/kyma-connect/kyma-connect/internal/base/suggest"
	"github.com/kyma-connect/kyma-connect/internal/connect/compat"
	"github.com/kyma-connect/kyma-connect/internal/connect/pipelineconfig"
	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
)

// statusHandler serves the status of the mongo_cdc inputs of every pipeline in the process.
type statusHandler struct {
	host *streamstate.Host
	// getConfig returns false for a stream that has been removed.
	getConfig func(*streamstate.Pipeline) (pipelineconfig.Config, bool)
}

// configuredConnector is a connector and the config of its pipeline.
type configuredConnector struct {
	streamstate.Connector
	config pipelineconfig.Config
}

// registerStatusEndpoints adds routes to the HTTP server of Benthos, so that its address, TLS and basic_auth settings
// apply to them.
func registerStatusEndpoints(
	resources *service.Resources, getConfig func(*streamstate.Pipeline) (pipelineconfig.Config, bool),
) {
	handler := statusHandler{host: streamstate.GetHost(resources), getConfig: getConfig}
	compat.RegisterEndpoint(resources, "/v1/connectors",
		"GET: List the IDs of the mongo_cdc inputs.", handler.serveConnectorIDs)
	compat.RegisterEndpoint(resources, "/v1/connectors/{id}/status",
		"GET: Return the output of kyma-connect status --json.", handler.serveConnectorStatus)
}

func (h statusHandler) collectConnectors() map[string]configuredConnector {
	connectorsByID := map[string]configuredConnector{}
	for _, pipeline := range h.host.Pipelines() {
		for id, connector := range pipeline.Connectors() {
			if config, ok := h.getConfig(pipeline); ok {
				connectorsByID[id] = configuredConnector{connector, config}
			}
		}
	}
	return connectorsByID
}

func (h statusHandler) serveConnectorIDs(w http.ResponseWriter, _ *http.Request) {
	// The slice is not nil, so that an empty list is encoded as [] and not as null.
	ids := slices.AppendSeq([]string{}, maps.Keys(h.collectConnectors()))
	slices.Sort(ids)
	writeJSONResponse(w, http.StatusOK, ids)
}

func (h statusHandler) serveConnectorStatus(w http.ResponseWriter, request *http.Request) {
	id, _ := url.PathUnescape(path.Base(path.Dir(request.URL.EscapedPath())))
	connectorsByID := h.collectConnectors()
	connector, ok := connectorsByID[id]
	if !ok {
		hint := suggest.FormatHint(id, slices.Sorted(maps.Keys(connectorsByID)))
		errorMessage := fmt.Sprintf("there is no connector %q.%s /v1/connectors lists them.", id, hint)
		writeJSONResponse(w, http.StatusNotFound, map[string]string{"error": errorMessage})
		return
	}
	report := connector.GetReport()
	addLiveStatus(request.Context(), connector.config, &report)
	writeJSONResponse(w, http.StatusOK, report)
}

func writeJSONResponse(w http.ResponseWriter, statusCode int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(statusCode)
	_ = json.NewEncoder(w).Encode(body)
}
