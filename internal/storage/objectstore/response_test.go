package objectstore

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// newMockBucket returns a bucket on a loopback server that responds to every request with status and code, and the
// location of an object in it.
func newMockBucket(t *testing.T, scheme string, status int, code string) (*Bucket, string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Request-Id", "7A301B404C")
		w.Header().Set("X-Ms-Error-Code", code)
		w.WriteHeader(status)
		if scheme == "gs" {
			fmt.Fprintf(w, `{"error": {"code": %d, "message": "mock", "errors": [{"reason": %q}]}}`, status, code)
		} else {
			fmt.Fprintf(w, "<Error><Code>%s</Code><RequestId>7A301B404C</RequestId></Error>", code)
		}
	}))
	t.Cleanup(server.Close)
	// Without these variables, the GCS client searches for default credentials even with gcs.no-auth, and sends a
	// request to the GCE metadata server.
	t.Setenv("STORAGE_EMULATOR_HOST", server.Listener.Addr().String())
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	config := map[string]struct {
		Location   string
		Properties map[string]string
	}{
		"s3": {Location: "s3://bucket/w", Properties: map[string]string{
			"s3.endpoint": server.URL, "s3.region": "us-east-1",
			"s3.access-key-id": "mock-id", "s3.secret-access-key": "mock-secret",
		}},
		"gs": {Location: "gs://bucket/w", Properties: map[string]string{
			"gcs.endpoint": server.URL + "/storage/v1/", "gcs.no-auth": "true", "gcs.usejsonapi": "true",
		}},
		"abfs": {Location: "abfs://container@account.dfs.core.windows.net/w", Properties: map[string]string{
			"adls.connection-string.account": "AccountName=account;AccountKey=bW9jaw==;BlobEndpoint=" + server.URL,
		}},
	}[scheme]
	client, err := NewClient(t.Context(), config.Location, config.Properties, NewRedactor(config.Properties, ""))
	require.NoError(t, err)
	return client.NewBucket(config.Location), config.Location + "/object"
}

func TestObjectIsAbsentOnlyAfter404(t *testing.T) {
	const absentOutcome, transientOutcome = "absent", "transient"
	for _, testCase := range []struct {
		scheme   string
		status   int
		code     string
		expected fatal.Reason
	}{
		{"s3", 404, "NoSuchKey", absentOutcome},
		{"s3", 503, "SlowDown", transientOutcome},
		{"s3", 400, "ExpiredToken", transientOutcome},
		{"s3", 403, "AccessDenied", fatal.StorageDenied},
		{"s3", 301, "PermanentRedirect", fatal.StorageRejected},
		{"gs", 404, "notFound", absentOutcome},
		{"gs", 403, "forbidden", fatal.StorageDenied},
		{"gs", 403, "rateLimitExceeded", transientOutcome},
		{"gs", 400, "invalid", fatal.StorageRejected},
		{"abfs", 404, "BlobNotFound", absentOutcome},
		{"abfs", 404, "ContainerNotFound", fatal.StorageRejected},
		{"abfs", 403, "AuthorizationPermissionMismatch", fatal.StorageDenied},
		{"abfs", 401, "InvalidAuthenticationInfo", transientOutcome},
	} {
		t.Run(fmt.Sprint(testCase.scheme, " ", testCase.status, " ", testCase.code), func(t *testing.T) {
			bucket, location := newMockBucket(t, testCase.scheme, testCase.status, testCase.code)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_, readErr := bucket.ReadFile(ctx, location)
			removeErr := bucket.Remove(ctx, location)
			if testCase.expected == absentOutcome {
				require.ErrorIs(t, readErr, fs.ErrNotExist)
				require.NoError(t, removeErr)
				return
			}
			for _, err := range []error{readErr, removeErr} {
				require.Error(t, err)
				require.NotErrorIs(t, err, fs.ErrNotExist)
				if assert.Equal(t, testCase.expected != transientOutcome, fatal.IsFatal(err), "%v", err) &&
					fatal.IsFatal(err) {
					assert.ErrorContains(t, err, string(testCase.expected))
				}
			}
		})
	}
}

func TestMissingBucketOrKeyFileIsNotErrNotExist(t *testing.T) {
	bucket, location := newMockBucket(t, "s3", 404, "NoSuchBucket")
	_, err := bucket.ReadFile(t.Context(), location)
	require.ErrorContains(t, err, "storage_rejected")
	require.NotErrorIs(t, err, fs.ErrNotExist)

	bucket, location = newMockBucket(t, "gs", 404, "notFound")
	bucket.client.properties["gcs.no-auth"] = "false"
	bucket.client.properties["gcs.keypath"] = t.TempDir() + "/absent.json"
	_, err = bucket.ReadFile(t.Context(), location)
	require.ErrorContains(t, err, "absent.json")
	require.NotErrorIs(t, err, fs.ErrNotExist)
}
