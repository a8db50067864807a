package storagetest

import (
	"bytes"
	"io"
	"net/http/httputil"
	"net/url"
)

// NewReverseProxy returns a proxy that reads each request completely before it forwards it, with its Host header.
//
// A server closes the body of a request when it starts to respond. If the proxy's transport is still reading that body,
// it closes its connection, which truncates the response.
func NewReverseProxy(target *url.URL) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Rewrite: func(request *httputil.ProxyRequest) {
		request.SetURL(target)
		request.Out.Host = request.In.Host
		if request.Out.Body != nil {
			body, _ := io.ReadAll(request.Out.Body) // The transport rejects a body that is too short.
			request.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
	}}
}
