package objectstore

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/apache/iceberg-go/catalog/rest"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests fail if a release of iceberg-go changes an implementation detail on which this package depends.

// getRESTClientError returns the error of iceberg-go's REST client for a server that responds with status and body.
func getRESTClientError(t *testing.T, status int, body string, options ...rest.Option) error {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	defer server.Close()
	_, err := rest.NewCatalog(t.Context(), "test", server.URL, options...)
	require.Error(t, err)
	return err
}

func TestContractRESTErrorHasStatusCodeField(t *testing.T) {
	for name, body := range map[string]string{
		"JSON body":  `{"error": {"message": "rejected", "code": 1}}`,
		"HTML body":  "<html>rejected</html>",
		"empty body": "",
	} {
		for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, 419} {
			t.Run(fmt.Sprint(name, " ", status), func(t *testing.T) {
				err := getRESTClientError(t, status, body)
				assert.Equal(t, status, getRESTStatus(fmt.Errorf("wrapped: %w", err)))
			})
		}
	}
}

func TestContractRESTOAuthErrorMessageHasErrorCode(t *testing.T) {
	err := getRESTClientError(t, http.StatusBadRequest, `{"error": "invalid_scope"}`, rest.WithCredential("id:secret"))
	assert.Equal(t, "invalid_scope", getErrorResponse(err).code)
	assert.True(t, IsDenied(err))
}

func TestContractObjectStoreIOEmbedsBlobBucket(t *testing.T) {
	for _, scheme := range []string{"s3", "gs", "abfs"} {
		t.Run(scheme, func(t *testing.T) {
			bucket, _ := newMockBucket(t, scheme, http.StatusNotFound, "")
			fileIO, err := bucket.loadIO(t.Context())
			require.NoError(t, err)
			_, ok := getBlobBucket(fileIO)
			assert.True(t, ok, "%T does not implement blobBucket", fileIO)
		})
	}
}

func TestNewIORegistryDoesNotModifyGlobalRegistry(t *testing.T) {
	const location = "file:///warehouse"
	fileIO, err := NewIORegistry().LoadFS(t.Context(), nil, location)
	require.NoError(t, err)
	assert.IsType(t, LocalStore{}, fileIO)

	fileIO, err = iceio.LoadFS(t.Context(), nil, location)
	require.NoError(t, err)
	assert.IsType(t, iceio.LocalFS{}, fileIO)
}
