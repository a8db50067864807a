package kafka

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

func startBroker(t *testing.T, partitionCount int32, options ...kfake.Opt) (broker *kfake.Cluster, address string) {
	broker, err := kfake.NewCluster(append(options, kfake.NumBrokers(1),
		kfake.SeedTopics(partitionCount, testTopic))...)
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	return broker, broker.ListenAddrs()[0]
}

// runChecks returns the results of the input's check and of the output's.
func runChecks(t *testing.T, address, topic string, options ...kgo.Opt) (inputErr, outputErr error) {
	inputCluster := newTestCluster(t, InputComponent, address, options...)
	outputCluster := newTestCluster(t, OutputComponent, address, options...)
	consumer := &Consumer{Cluster: inputCluster, Group: testGroup, Topics: []string{topic}, StartFromOldest: true}
	var wg sync.WaitGroup
	wg.Go(func() { inputErr = consumer.Check(t.Context(), &mockTopicHistory{}) })
	wg.Go(func() { outputErr = outputCluster.CheckOutput(t.Context(), topic) })
	wg.Wait()
	return inputErr, outputErr
}

func TestChecksValidateTopicsAndOffsets(t *testing.T) {
	t.Parallel()
	broker, address := startBroker(t, 1)
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)

	inputErr, outputErr := runChecks(t, address, testTopic)
	require.NoError(t, inputErr)
	require.NoError(t, outputErr)
	groups, err := admin.ListGroups(t.Context())
	require.NoError(t, err)
	assert.Empty(t, groups)

	inputErr, outputErr = runChecks(t, address, "absent")
	require.ErrorContains(t, inputErr, "input_failed: kafka input: there is no topic absent")
	require.ErrorContains(t, outputErr, "bad_config: kafka output: there is no topic absent")

	for range 3 {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: testTopic}).FirstErr())
	}
	require.NoError(t, broker.DeleteRecords(testTopic, 0, 2))
	for offset, isInRange := range map[int64]bool{1: false, 2: true, 3: true, 4: false} {
		var offsets kadm.Offsets
		offsets.AddOffset(testTopic, 0, offset, -1)
		require.NoError(t, admin.CommitAllOffsets(t.Context(), testGroup, offsets))
		inputErr, _ = runChecks(t, address, testTopic)
		if isInRange {
			require.NoError(t, inputErr)
		} else {
			require.ErrorContains(t, inputErr, "offset_out_of_range")
		}
	}
}

func TestOutputCheckAcceptsTopicThatBrokerWillCreate(t *testing.T) {
	t.Parallel()
	_, address := startBroker(t, 1, kfake.AllowAutoTopicCreation(),
		kfake.BrokerConfigs(map[string]string{"auto.create.topics.enable": "true"}))
	for range 2 {
		inputErr, outputErr := runChecks(t, address, "absent")
		require.ErrorIs(t, inputErr, errTopicMissing, "no check creates the topic")
		require.NoError(t, outputErr)
	}
}

func TestChecksReportRejectedLogin(t *testing.T) {
	t.Parallel()
	_, address := startBroker(t, 1, kfake.EnableSASL(), kfake.Superuser("PLAIN", "ada", "right"))
	inputErr, outputErr := runChecks(t, address, testTopic,
		kgo.SASL(plain.Auth{User: "ada", Pass: "wrong"}.AsMechanism()))
	require.ErrorContains(t, inputErr, "auth_failed: kafka input")
	require.ErrorContains(t, outputErr, "auth_failed: kafka output")
}

// The test uses in-memory connections and a fake clock, because the timeouts add up to 20 seconds.
func TestChecksTimeOutOnUnresponsiveBroker(t *testing.T) {
	dialUnresponsiveBroker := func(context.Context, string, string) (net.Conn, error) {
		clientConn, brokerConn := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, brokerConn) }()
		return clientConn, nil
	}
	synctest.Test(t, func(t *testing.T) {
		inputErr, outputErr := runChecks(t, "127.0.0.1:0", testTopic, kgo.Dialer(dialUnresponsiveBroker))
		require.ErrorContains(t, inputErr, "source_unreachable: kafka input")
		require.ErrorContains(t, outputErr, "source_unreachable: kafka output")
	})
}
