package kafka

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// mockTopicHistory is an in-memory TopicHistory. It is not safe for concurrent use.
type mockTopicHistory struct {
	topics       []string
	err          error
	addCallCount int
}

func (h *mockTopicHistory) ListTopics(context.Context) ([]string, error) { return h.topics, h.err }

func (h *mockTopicHistory) AddTopics(_ context.Context, topics []string) error {
	h.addCallCount++
	if h.err == nil {
		h.topics = topics
	}
	return h.err
}

func TestCheckExpiredOffsets(t *testing.T) {
	errStorage := errors.New("storage is unavailable")
	usedTopicHistory := mockTopicHistory{topics: []string{testTopic}}
	for name, testCase := range map[string]struct {
		history         mockTopicHistory
		startOffset     int64
		hasOffsets      bool
		startFromOldest bool
		expectedErr     error
	}{
		"new group":                {mockTopicHistory{}, 5, false, true, nil},
		"history of another topic": {mockTopicHistory{topics: []string{"orders"}}, 5, false, true, nil},
		"committed offsets exist":  {usedTopicHistory, 5, true, true, nil},
		"expired, no record lost":  {usedTopicHistory, 0, false, true, nil},
		"expired, records deleted": {usedTopicHistory, 5, false, true, errOffsetsExpired},
		"expired, starting at end": {usedTopicHistory, 0, false, false, errOffsetsExpired},
		"history error":            {mockTopicHistory{err: errStorage}, 5, false, true, errStorage},
		"history is not consulted": {mockTopicHistory{err: errStorage}, 0, false, true, nil},
	} {
		t.Run(name, func(t *testing.T) {
			consumer := &Consumer{StartFromOldest: testCase.startFromOldest, TopicHistory: &testCase.history}
			startOffsets := kadm.ListedOffsets{testTopic: {0: {Topic: testTopic, Offset: testCase.startOffset}}}
			hasOffsets := map[string]bool{testTopic: testCase.hasOffsets}
			require.ErrorIs(t, consumer.checkExpiredOffsets(t.Context(), startOffsets, hasOffsets),
				testCase.expectedErr)
		})
	}
}

func TestRecordTopicsRetriesUntilStored(t *testing.T) {
	history := &mockTopicHistory{err: errors.New("storage is unavailable")}
	consumer := &Consumer{Cluster: newTestCluster(t, InputComponent, ""), TopicHistory: history}
	consumer.recordTopics(t.Context())
	assert.Zero(t, history.addCallCount, "no topic has been committed")

	consumer.offsets.committedTopics = []string{testTopic}
	consumer.recordTopics(t.Context())
	history.err = nil
	consumer.recordTopics(t.Context())
	consumer.recordTopics(t.Context())
	assert.Equal(t, []string{testTopic}, history.topics)
	assert.Equal(t, 2, history.addCallCount)
}
