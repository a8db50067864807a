package objectstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/io/gocloud/s3"
	"github.com/apache/iceberg-go/utils"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
)

const (
	timeoutProperty = "kyma.request-timeout"
	defaultTimeout  = "1m"
	// refreshTimeoutCount is the time that an SDK or a catalog has to replace expired credentials, in request timeouts.
	refreshTimeoutCount = 2
	// expiredSeriesGap exceeds the longest delay between retries. After a longer gap, the credentials were refreshed.
	expiredSeriesGap = 30 * time.Second
	// fallbackS3Region is the region that S3-compatible stores without regions expect.
	fallbackS3Region = "us-east-1"
)

// Client runs the requests to a store or a catalog. It applies a timeout, which the SDKs do not set, removes secrets
// from errors, and converts permanent errors to a fatal.Error.
type Client struct {
	properties map[string]string
	redactor   Redactor
	timeout    time.Duration
	// awsConfig is shared by all requests. Without it, iceberg-go resolves credentials and connects for each file.
	awsConfig *aws.Config

	mu sync.Mutex
	// firstExpiredAt and lastExpiredAt bound the latest series of errors of classExpired.
	firstExpiredAt, lastExpiredAt time.Time
}

// NewClient returns a Client for the warehouse at location. It ignores empty properties, so that an unset environment
// variable in a config selects the default.
func NewClient(ctx context.Context, location string, properties map[string]string, redactor Redactor) (*Client, error) {
	timeout, err := ParseRequestTimeout(properties)
	if err != nil {
		return nil, err
	}
	client := &Client{properties: map[string]string{}, redactor: redactor, timeout: timeout}
	maps.Copy(client.properties, properties)
	maps.DeleteFunc(client.properties, func(_, value string) bool { return value == "" })
	if strings.HasPrefix(location, "s3:") {
		if client.awsConfig, err = loadS3Config(ctx, client.properties); err != nil {
			return nil, err
		}
	}
	return client, nil
}

func loadS3Config(ctx context.Context, properties map[string]string) (*aws.Config, error) {
	config, err := s3.ParseAWSConfig(ctx, properties)
	if err != nil {
		return nil, err
	}
	if config.HTTPClient == nil {
		config.HTTPClient = awshttp.NewBuildableClient()
	}
	if config.Region != "" {
		return config, nil
	}
	endpoint := cmp.Or(
		properties[iceio.S3EndpointURL], aws.ToString(config.BaseEndpoint), os.Getenv("AWS_ENDPOINT_URL_S3"))
	if endpoint == "" {
		return nil, errors.New("the S3 region is unknown: set AWS_REGION, or the property s3.region")
	}
	config.Region = fallbackS3Region
	return config, nil
}

// ParseRequestTimeout returns the value of the property kyma.request-timeout, or its default.
func ParseRequestTimeout(properties map[string]string) (time.Duration, error) {
	value := cmp.Or(properties[timeoutProperty], defaultTimeout)
	timeout, err := time.ParseDuration(value)
	if err != nil || timeout <= 0 {
		return 0, fmt.Errorf("the property %s must be a duration such as 30s, got %q", timeoutProperty, value)
	}
	return timeout, nil
}

// Properties returns a copy of the non-empty properties.
func (c *Client) Properties() map[string]string { return maps.Clone(c.properties) }

// RunRequest calls request with a context that is canceled at the timeout.
func (c *Client) RunRequest(ctx context.Context, request func(context.Context) error) error {
	session := c.startSession(ctx)
	defer session.cancel(nil)
	return session.runStep(func() error { return request(session.ctx) })
}

// requestSession is a request of unbounded duration, such as an upload. The timeout applies to each step.
type requestSession struct {
	client *Client
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func (c *Client) startSession(ctx context.Context) requestSession {
	if c.awsConfig != nil {
		ctx = utils.WithAWSConfig(ctx, c.awsConfig)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	return requestSession{client: c, ctx: ctx, cancel: cancel}
}

func (s requestSession) runStep(step func() error) error {
	timer := time.AfterFunc(s.client.timeout, func() { s.cancel(os.ErrDeadlineExceeded) })
	err := step()
	if hasTimedOut := !timer.Stop(); hasTimedOut && err != nil {
		// err is not wrapped, because context.Canceled would tell the caller that its own context was canceled.
		return s.client.redactor.RedactError(fmt.Errorf("request timed out after %s (property %s): %s",
			s.client.timeout, timeoutProperty, err.Error()))
	}
	return s.client.classifyError(s.client.redactor.RedactError(err))
}

// classifyError returns a fatal.Error if err is permanent. Expired credentials are transient for as long as a refresh
// can take, except a static REST token, which is never refreshed.
func (c *Client) classifyError(err error) error {
	if err == nil {
		return nil
	}
	class := getErrorClass(err)
	if class == classExpired {
		isStaticToken := c.properties["token"] != "" && getRESTStatus(err) != 0
		if isStaticToken || c.recordExpiry(time.Now()) > refreshTimeoutCount*c.timeout {
			class = classDenied
		}
	}
	return wrapPermanent(class, err)
}

// recordExpiry returns for how long requests have been failing with expired credentials.
func (c *Client) recordExpiry(now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.lastExpiredAt) > expiredSeriesGap {
		c.firstExpiredAt = now
	}
	c.lastExpiredAt = now
	return now.Sub(c.firstExpiredAt)
}
