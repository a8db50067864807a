package objectstore

import (
	"errors"
	"net/http"
	"reflect"
	"regexp"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"
)

// errorResponse is the HTTP status and the service's error code of a failed request. Both are zero if there was no
// response.
//
// gocloud's portable error codes are not used. It reports NotFound for a 403 from GCS, for a missing bucket, and for
// a failed DNS lookup on Azure.
type errorResponse struct {
	status int
	code   string
}

// oauthErrorCodePattern matches the codes of RFC 6749, section 5.2, which the REST client exposes only in its message.
var oauthErrorCodePattern = regexp.MustCompile(`\b(invalid_(client|grant|scope)|unauthorized_client)\b`)

// googleLimitReasonPattern matches the reasons of a transient 403. The client does not parse the body of a failed
// download.
var googleLimitReasonPattern = regexp.MustCompile(`rateLimitExceeded|userRateLimitExceeded|quotaExceeded`)

func getErrorResponse(err error) errorResponse {
	// A response without an APIError is from a credential provider, such as the instance metadata service.
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		response := errorResponse{code: apiErr.ErrorCode()}
		if httpErr, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
			response.status = httpErr.HTTPStatusCode()
		}
		return response
	}
	if azureErr, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return errorResponse{status: azureErr.StatusCode, code: azureErr.ErrorCode}
	}
	if loginErr, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && loginErr.RawResponse != nil {
		return errorResponse{code: oauthErrorCodePattern.FindString(loginErr.Error())}
	}
	if tokenErr, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return errorResponse{code: oauthErrorCodePattern.FindString(string(tokenErr.Body))}
	}
	switch {
	case errors.Is(err, storage.ErrBucketNotExist):
		return errorResponse{status: http.StatusNotFound, code: "NoSuchBucket"}
	case errors.Is(err, storage.ErrObjectNotExist):
		return errorResponse{status: http.StatusNotFound, code: "NoSuchKey"}
	case errors.Is(err, rest.ErrOAuthError):
		return errorResponse{code: oauthErrorCodePattern.FindString(err.Error())}
	}
	if googleErr, ok := errors.AsType[*googleapi.Error](err); ok {
		return errorResponse{status: googleErr.Code, code: googleLimitReasonPattern.FindString(googleErr.Body)}
	}
	return errorResponse{status: getRESTStatus(err)}
}

// getRESTStatus returns the HTTP status in an error of iceberg-go's REST client, or 0. The client does not export the
// status, and sets no sentinel error if the body is not JSON, as in a 403 from a gateway. This is the only function
// that reads the unexported field.
func getRESTStatus(err error) int {
	if value := reflect.ValueOf(err); value.Kind() == reflect.Struct {
		if status := value.FieldByName("statusCode"); status.CanInt() {
			return int(status.Int())
		}
	}
	switch wrapper := err.(type) { //nolint:errorlint // This function traverses the error tree itself.
	case interface{ Unwrap() error }:
		return getRESTStatus(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, wrappedErr := range wrapper.Unwrap() {
			if status := getRESTStatus(wrappedErr); status != 0 {
				return status
			}
		}
	}
	return 0
}

// isObjectAbsent reports whether an object store responded with 404 for the object itself.
func isObjectAbsent(err error) bool {
	response := getErrorResponse(err)
	switch response.code {
	case "NoSuchKey", "NotFound", "BlobNotFound", "PathNotFound":
		return response.status == http.StatusNotFound
	}
	return false
}
