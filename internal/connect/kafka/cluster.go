// Package kafka reads and writes Kafka topics.
//
// cluster.go manages connections and retries, and errors.go classifies errors as transient or fatal.
//
// For the input, startup.go validates topics and offsets, consumer.go polls, decoder.go converts records to messages,
// offsets.go commits acknowledged offsets, and backlog.go detects when the consumer has caught up. moves.go marks the
// deletes of shard key changes, for which history.go reads earlier records and rows.
//
// For the output, encoder.go converts messages to records, and producer.go writes them in order.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
	"github.com/kyma-connect/kyma-connect/internal/base/retry"
)

const (
	warningInterval = 10 * time.Second
	// networkTimeout limits a dial, and the time that a request may take beyond its broker-side wait time.
	// The client closes a connection that exceeds it.
	networkTimeout = 10 * time.Second
	// operationTimeout bounds an operation of several requests, including the client's own retries.
	operationTimeout = 30 * time.Second
	// connectTimeout limits the retries of the first connection of a preflight check or a consumer with UntilCaughtUp.
	connectTimeout = 5 * time.Second
	// maxLoginDisconnects is the number of disconnects without a successful request that indicates a rejected login.
	maxLoginDisconnects = 3
)

// Cluster holds the connection settings and the retry policy for a set of brokers.
type Cluster struct {
	component Component
	addresses []string
	options   []kgo.Opt
	logger    *service.Logger
	// stopPipeline reports a permanent error that the client would otherwise retry internally.
	stopPipeline func(error)
	// maxRetryDuration is 0 if transient errors are retried indefinitely.
	maxRetryDuration time.Duration

	hasLoggedIn     atomic.Bool
	disconnectCount atomic.Int32

	mu              sync.Mutex
	lastWarningTime time.Time
}

func (c *Cluster) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(slices.Concat(c.options, options, []kgo.Opt{
		kgo.SeedBrokers(c.addresses...), kgo.WithHooks(c), kgo.DisableClientMetrics(),
		kgo.DialTimeout(networkTimeout), kgo.RequestTimeoutOverhead(networkTimeout),
		// With the default metadata ages, detecting a new topic or partition takes between 5 seconds and 5 minutes.
		kgo.MetadataMinAge(250 * time.Millisecond), kgo.MetadataMaxAge(15 * time.Second),
	})...)
	if err != nil {
		return nil, c.component.classifyError(fmt.Errorf("%w: %w", errInvalidConfig, err))
	}
	return client, nil
}

// connectClient retries until a broker responds. A timeout of 0 means no limit.
func (c *Cluster) connectClient(ctx context.Context, client *kgo.Client, timeout time.Duration) error {
	addresses := strings.Join(c.addresses, ", ")
	err := retry.DoWithin(ctx, timeout, func() error {
		// Ping tries each address once, within networkTimeout.
		err := client.Ping(ctx)
		if err != nil && c.isLoginRejected() {
			err = errLoginRejected
		}
		return c.component.classifyError(err)
	}, func(err error) { c.logWarning(fmt.Errorf("cannot connect to Kafka at %s: %w", addresses, err)) })
	if err == nil || fatal.IsFatal(err) || ctx.Err() != nil {
		return err
	}
	return c.component.classifyError(fmt.Errorf("%w at %s: %w", errUnreachable, addresses, err))
}

// isLoginRejected detects the brokers that reject a login, or its absence, only by closing the connection.
func (c *Cluster) isLoginRejected() bool {
	return !c.hasLoggedIn.Load() && c.disconnectCount.Load() >= maxLoginDisconnects
}

// OnBrokerConnect implements kgo.HookBrokerConnect. The client retries without reporting the error.
func (c *Cluster) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && !isAnyError(err, context.Canceled, kgo.ErrClientClosed) {
		c.reportError(fmt.Errorf("cannot connect to the Kafka broker %s:%d: %w", broker.Host, broker.Port, err))
	}
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (c *Cluster) OnBrokerE2E(broker kgo.BrokerMetadata, apiKey int16, request kgo.BrokerE2E) {
	switch err := request.Err(); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.logWarning(fmt.Errorf("the %s request to the Kafka broker %s:%d timed out, so its connection was closed",
			kmsg.NameForKey(apiKey), broker.Host, broker.Port))
	case apiKey == kmsg.ApiVersions.Int16(): // This request does not require authentication.
	case errors.Is(err, io.EOF):
		c.disconnectCount.Add(1)
	case err == nil && apiKey != kmsg.SASLHandshake.Int16() && apiKey != kmsg.SASLAuthenticate.Int16():
		c.hasLoggedIn.Store(true)
	}
}

// reportError stops the pipeline on a permanent error, and logs a transient one.
func (c *Cluster) reportError(err error) {
	if err = c.component.classifyError(err); fatal.IsFatal(err) {
		c.stopPipeline(err)
	} else {
		c.logWarning(err)
	}
}

// logWarning logs a transient error, at most once per warningInterval.
func (c *Cluster) logWarning(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.lastWarningTime) >= warningInterval {
		c.lastWarningTime = time.Now()
		c.logger.Warnf("%s: %v. Retrying.", c.component, err)
	}
}

// retryOperation calls operation until it succeeds, its error is permanent, or ctx ends.
func (c *Cluster) retryOperation(ctx context.Context, operation func() error) error {
	runAttempt := func() error { return c.component.classifyError(operation()) }
	return retry.DoWithin(ctx, c.maxRetryDuration, runAttempt, c.logWarning)
}

// retryRequest is retryOperation with operationTimeout on each attempt.
func (c *Cluster) retryRequest(ctx context.Context, request func(context.Context) error) error {
	return c.retryOperation(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, operationTimeout)
		defer cancel()
		return request(ctx)
	})
}
