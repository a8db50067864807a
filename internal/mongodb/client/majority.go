package client

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/kyma-connect/kyma-connect/internal/base/retry"
)

const (
	// majorityProbeInterval is how long a read runs before each probe.
	majorityProbeInterval = 10 * time.Second
	// majorityTimeout is how long a probe waits for the majority commit point.
	majorityTimeout = 20 * time.Second
)

// ReadCollectionAfter is ReadAfterClusterTime for reads of collection, with a timeout on their wait for the majority
// commit point.
//
// A deadline on read itself would fail a scan that is only slow, on every attempt. Instead, a read that takes long is
// canceled if an empty read with the same read concern times out.
func (c *Client) ReadCollectionAfter(
	ctx context.Context, collection *mongo.Collection, clusterTime bson.Timestamp, read func(context.Context) error,
) error {
	readCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	monitorTimer := time.AfterFunc(majorityProbeInterval, func() {
		cancel(c.monitorMajority(readCtx, collection, clusterTime))
	})
	defer monitorTimer.Stop()
	err := c.ReadAfterClusterTime(readCtx, clusterTime, read)
	if err != nil && readCtx.Err() != nil {
		return context.Cause(readCtx)
	}
	return err
}

// monitorMajority probes collection until a probe times out or ctx ends.
func (c *Client) monitorMajority(ctx context.Context, collection *mongo.Collection, clusterTime bson.Timestamp) error {
	for {
		startTime := time.Now()
		err := c.probeMajority(ctx, collection, clusterTime)
		// An earlier error is not caused by the commit point, and the monitored read reports its own errors.
		if err != nil && !IsPoolBusy(err) && time.Since(startTime) > majorityTimeout/2 {
			return fmt.Errorf("a read of %s.%s timed out after %s waiting for the majority commit point of %s: "+
				"check that a majority of the members is up and replicating",
				collection.Database().Name(), collection.Name(), majorityProbeInterval+majorityTimeout, c.Address)
		}
		if err := retry.Sleep(ctx, majorityProbeInterval); err != nil {
			return err
		}
	}
}

func (c *Client) probeMajority(ctx context.Context, collection *mongo.Collection, clusterTime bson.Timestamp) error {
	ctx, cancel := context.WithTimeout(ctx, majorityTimeout)
	defer cancel()
	return c.ReadAfterClusterTime(ctx, clusterTime, func(ctx context.Context) error {
		// With a batch size of 0, each shard waits for the read concern and reads no document.
		cursor, err := collection.Aggregate(ctx, bson.A{}, options.Aggregate().SetBatchSize(0))
		if err == nil {
			CloseWithTimeout(ctx, cursor.Close)
		}
		return err
	})
}
