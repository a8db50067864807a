package destination

import (
	"context"
	"net/url"
	"strings"

	"github.com/kyma-connect/kyma-connect/internal/connect/streamstate"
	"github.com/kyma-connect/kyma-connect/internal/storage/kvstore"
)

// TopicHistory stores the topics of a Kafka consumer group in the pipeline's first warehouse. It stores nothing if the
// pipeline has none.
type TopicHistory struct {
	Pipeline *streamstate.Pipeline
	Open     OpenFunc
	Group    string
}

const topicRecordJSON = `{"version":1}`

func (h TopicHistory) formatKeyPrefix() string { return "kafka." + url.QueryEscape(h.Group) + ":" }

// withState calls action with the warehouse's state, and the entries that it has for the group.
func (h TopicHistory) withState(ctx context.Context, action func(kvstore.Store, map[string][]byte) error) error {
	if len(h.Pipeline.OutputWarehouses) == 0 {
		return nil
	}
	store, err := h.Open(ctx, h.Pipeline.OutputWarehouses[0])
	if err != nil || store == nil {
		return err
	}
	defer store.Close()
	entries, err := store.StateStore().List(ctx, h.formatKeyPrefix())
	if err != nil {
		return err
	}
	return action(store.StateStore(), entries)
}

// ListTopics returns the topics that AddTopics has stored for the group.
func (h TopicHistory) ListTopics(ctx context.Context) (topics []string, err error) {
	err = h.withState(ctx, func(_ kvstore.Store, entries map[string][]byte) error {
		for key := range entries {
			topics = append(topics, strings.TrimPrefix(key, h.formatKeyPrefix()))
		}
		return nil
	})
	return topics, err
}

// AddTopics stores each of topics that is not already stored.
func (h TopicHistory) AddTopics(ctx context.Context, topics []string) error {
	return h.withState(ctx, func(state kvstore.Store, entries map[string][]byte) error {
		for _, topic := range topics {
			key := h.formatKeyPrefix() + topic
			if entries[key] != nil {
				continue
			}
			if _, err := state.Put(ctx, key, []byte(topicRecordJSON), nil, true); err != nil {
				return err
			}
		}
		return nil
	})
}
