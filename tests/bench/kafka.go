package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/kyma-connect/kyma-connect/tests/shop"
)

// kafkaBench uses an in-process kfake broker. The broker shares the CPUs, and its time is in neither CPU column.
type kafkaBench struct {
	*bench
	address  string
	runCount int
}

func (b *bench) benchmarkKafka() error {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(4))
	if err != nil {
		return err
	}
	defer broker.Close()
	suite := &kafkaBench{bench: b, address: broker.ListenAddrs()[0]}
	for _, documentCount := range []int{1000, *eventCount} {
		if err := suite.timeRecords(fmt.Sprint("kafka", documentCount), documentCount); err != nil {
			return err
		}
	}
	return nil
}

func (k *kafkaBench) timeRecords(database string, documentCount int) error {
	if err := errors.Join(k.resizeOrders(database, documentCount),
		k.produceDebeziumRecords(database, documentCount)); err != nil {
		return err
	}
	newProducer := func(format string) program {
		return program{name: "format: " + format, newCommand: func(runIndex int) *exec.Cmd {
			return k.newRunCommand(database, []string{fmt.Sprint("TOPIC=", database, format, runIndex)},
				"--set", "input.mongo_cdc.format="+format, "config/to-kafka.yaml")
		}}
	}
	title := fmt.Sprintf("Snapshot of %d documents to Kafka", documentCount)
	if err := k.comparePrograms(title, documentCount, newProducer("bson"), newProducer("json")); err != nil {
		return err
	}
	newNativeConsumer := func(format string) program {
		return k.newConsumer("kyma-connect records, format: "+format, database, documentCount,
			[]string{"TOPIC=" + database + format + "0"},
			"--set", "input.kafka.format="+format, "config/from-kafka.yaml")
	}
	newDebeziumConsumer := func(name, prefix, format string) program {
		return k.newConsumer(name+", format: "+format, database, documentCount,
			[]string{"TOPIC_PREFIX=" + prefix + database, "FORMAT=" + format}, "config/debezium.yaml")
	}
	return k.comparePrograms(fmt.Sprintf("Backlog of %d records from Kafka to a table", documentCount), documentCount,
		newNativeConsumer("bson"), newNativeConsumer("json"),
		newDebeziumConsumer("Debezium", "bare", "bson"),
		newDebeziumConsumer("Debezium with schemas", "schemas", "bson"),
		newDebeziumConsumer("Debezium", "bare", "json"))
}

func (k *kafkaBench) getWarehousePath() string { return k.getTempPath("kafka-run", k.runCount) }

// newRunCommand returns a run command that has a new warehouse and a new consumer group.
func (k *kafkaBench) newRunCommand(database string, env []string, args ...string) *exec.Cmd {
	k.runCount++
	cmd := k.newKymaCommand(database, k.getWarehousePath(), append([]string{"run"}, args...)...)
	return appendEnv(cmd, append(env, "KAFKA="+k.address, fmt.Sprint("GROUP=", k.runCount))...)
}

func (k *kafkaBench) newConsumer(name, database string, rowCount int, env []string, args ...string) program {
	return program{
		name:       name,
		newCommand: func(int) *exec.Cmd { return k.newRunCommand(database, env, args...) },
		afterRun: func(int) error {
			sql := fmt.Sprintf("SELECT count(total) FROM %s.orders__changes WHERE _kyma_op = 'insert'", database)
			return errors.Join(k.checkCounts(k.getWarehousePath(), sql, rowCount), os.RemoveAll(k.getWarehousePath()))
		},
	}
}

var isoDatePattern = regexp.MustCompile(`"\$date":"[^"]+"`)

// produceDebeziumRecords produces documentCount inserts in Debezium's format, with and without schemas.
func (k *kafkaBench) produceDebeziumRecords(database string, documentCount int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.address), kgo.AllowAutoTopicCreation(), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	var headers []kgo.RecordHeader
	for _, header := range [][2]string{
		{"connectorLogicalName", "dbz"}, {"taskId", "0"}, {"connectorName", "mongodb"},
		{"runId", "019b7c5e-0000-7000-8000-000000000000"},
	} {
		headers = append(headers, kgo.RecordHeader{Key: "__debezium.context." + header[0], Value: []byte(header[1])})
	}
	// This schema has a realistic length. Its content is irrelevant, because only unwrapped records' schemas are
	// parsed.
	schema := `{"type":"struct","fields":[` +
		strings.Repeat(`{"type":"string","optional":true,"field":"before"},`, 46) + `{}],"optional":false}`
	firstError := kgo.AbortingFirstErrPromise(client)
	for i := range documentCount {
		order := shop.NewOrder(i)
		documentJSON, err := bson.MarshalExtJSON(order, false, false)
		if err != nil {
			return err
		}
		createdMillis := order.CreatedAt.UnixMilli()
		documentJSON = isoDatePattern.ReplaceAllLiteral(documentJSON, fmt.Appendf(nil, `"$date":%d`, createdMillis))
		key := fmt.Appendf(nil, `{"id":"{\"$oid\": \"%s\"}"}`, order.ID.Hex())
		value := fmt.Appendf(nil,
			`{"before":null,"after":%q,"updateDescription":null,"source":{"version":"3.6.1.Final",`+
				`"connector":"mongodb","name":"dbz","ts_ms":%[2]d,"snapshot":"false","db":%[3]q,"sequence":null,`+
				`"ts_us":%[2]d000,"ts_ns":%[2]d000000,"collection":"orders","ord":1,`+
				`"lsid":null,"txnNumber":null,"wallTime":%[2]d},"op":"c","ts_ms":%[2]d,"transaction":null}`,
			strings.ReplaceAll(string(documentJSON), `":`, `": `), createdMillis, database)
		suffix := database + "." + database + ".orders"
		client.Produce(k.ctx, &kgo.Record{Topic: "bare" + suffix, Key: key, Value: value, Headers: headers},
			firstError.Promise())
		client.Produce(k.ctx, &kgo.Record{
			Topic: "schemas" + suffix, Headers: headers,
			Key: fmt.Appendf(nil,
				`{"schema":{"type":"struct","fields":[{"type":"string","optional":false,"field":"id"}]},"payload":%s}`,
				key),
			Value: fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, schema, value),
		}, firstError.Promise())
	}
	return firstError.Err()
}
