package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kyma-connect/kyma-connect/internal/base/fatal"
)

// runCheck calls check with a copy of the Cluster that bounds its retries and does not stop the pipeline.
func (c *Cluster) runCheck(ctx context.Context, check func(context.Context, *Cluster) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := check(ctx, &Cluster{
		component: c.component, addresses: c.addresses, options: c.options, logger: c.logger,
		stopPipeline: cancel, maxRetryDuration: operationTimeout,
	})
	if cause := context.Cause(ctx); fatal.IsFatal(cause) {
		return cause
	}
	return err
}

// Check returns the error that Run would return at startup with UntilCaughtUp. It does not join the group.
func (c *Consumer) Check(ctx context.Context, history TopicHistory) error {
	return c.Cluster.runCheck(ctx, func(ctx context.Context, cluster *Cluster) error {
		finiteConsumer := Consumer{
			Cluster:          cluster,
			Group:            c.Group,
			Topics:           c.Topics,
			HasTopicPatterns: c.HasTopicPatterns,
			StartFromOldest:  c.StartFromOldest,
			UntilCaughtUp:    true,
			TopicHistory:     history,
		}
		return finiteConsumer.prepareTopics(ctx)
	})
}

// CheckOutput returns the error with which a Producer would stop before it writes to topic. topic is empty if it
// depends on the message. The check does not create the topic.
func (c *Cluster) CheckOutput(ctx context.Context, topic string) error {
	return c.runCheck(ctx, func(ctx context.Context, cluster *Cluster) error {
		client, err := cluster.newClient()
		if err != nil {
			return err
		}
		defer client.Close()
		if err := cluster.connectClient(ctx, client, connectTimeout); err != nil || topic == "" {
			return err
		}
		return cluster.retryRequest(ctx, func(ctx context.Context) error {
			return checkOutputTopic(ctx, kadm.NewClient(client), topic)
		})
	})
}

func checkOutputTopic(ctx context.Context, admin *kadm.Client, topic string) error {
	metadata, err := admin.Metadata(ctx, topic)
	if err == nil {
		err = metadata.Topics[topic].Err
	}
	if err == nil {
		return nil
	}
	if !errors.Is(err, kerr.UnknownTopicOrPartition) || len(metadata.Brokers) == 0 {
		return fmt.Errorf("cannot describe topic %s: %w", topic, err)
	}
	// An error here, such as a missing DescribeConfigs permission, leaves the setting unconfirmed.
	brokers, _ := admin.DescribeBrokerConfigs(ctx, metadata.Brokers[0].NodeID)
	for _, broker := range brokers {
		for _, config := range broker.Configs {
			if config.Key == "auto.create.topics.enable" && config.MaybeValue() == "true" {
				return nil
			}
		}
	}
	return fmt.Errorf("%w %s, and the broker does not report auto.create.topics.enable=true", errTopicMissing, topic)
}
