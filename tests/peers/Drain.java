import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Runs Debezium's embedded engine into a sink that only counts, and exits at the last record.
 *
 * <p>Usage: Drain OP COUNT [PROPERTY=VALUE...], where OP is r (snapshot), c (insert) or u (update).
 */
public class Drain implements DebeziumEngine.ChangeConsumer<ChangeEvent<SourceRecord, SourceRecord>> {
  private static final Map<String, String> SETTINGS = Map.ofEntries(
      Map.entry("name", "bench"),
      Map.entry("topic.prefix", "bench"),
      Map.entry("connector.class", "io.debezium.connector.mongodb.MongoDbConnector"),
      Map.entry("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore"),
      Map.entry("errors.max.retries", "0"),
      // An update event includes the full document, as in kyma-connect.
      Map.entry("capture.mode", "change_streams_update_full"),
      Map.entry("capture.scope", "database"),
      // The queue is large enough not to block the reader, and the poll intervals are short.
      Map.entry("max.batch.size", "8192"),
      Map.entry("max.queue.size", "65536"),
      Map.entry("poll.interval.ms", "5"),
      Map.entry("cursor.max.await.time.ms", "50"),
      // With no fetch size, the server fills each cursor batch to 16 MB.
      Map.entry("snapshot.fetch.size", "0"),
      Map.entry("query.fetch.size", "0"),
      // These features add per-record work whose result this sink does not use.
      Map.entry("extended.headers.enabled", "false"),
      Map.entry("statistics.metrics.enabled", "false"));

  private final String expectedOp;
  private final long expectedCount;
  private long recordCount;
  private long firstBatchSize;
  private long firstBatchNanos;

  Drain(String expectedOp, long expectedCount) {
    this.expectedOp = expectedOp;
    this.expectedCount = expectedCount;
  }

  public static void main(String[] args) {
    Properties properties = new Properties();
    properties.putAll(SETTINGS);
    for (int i = 2; i < args.length; i++) {
      String[] pair = args[i].split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    // The Connect format passes records on without a conversion to JSON.
    DebeziumEngine.create(Connect.class)
        .using(properties)
        .using((success, message, error) -> exitWithError(message))
        .notifying(new Drain(args[0], Long.parseLong(args[1])))
        .build()
        .run();
  }

  @Override
  public void handleBatch(
      List<ChangeEvent<SourceRecord, SourceRecord>> batch,
      DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer) {
    for (ChangeEvent<SourceRecord, SourceRecord> event : batch) {
      Struct value = (Struct) event.value().value();
      if (!expectedOp.equals(value.get("op")) || value.get("after") == null) {
        exitWithError("expected documents with op " + expectedOp + ", got " + value);
      }
    }
    recordCount += batch.size();
    if (firstBatchSize == 0) {
      firstBatchSize = recordCount;
      firstBatchNanos = System.nanoTime();
    }
    if (recordCount > expectedCount) {
      exitWithError("expected " + expectedCount + " records, got " + recordCount);
    } else if (recordCount == expectedCount) {
      if (recordCount > firstBatchSize) {
        double seconds = (System.nanoTime() - firstBatchNanos) / 1e9;
        long recordsPerSecond = Math.round((recordCount - firstBatchSize) / seconds);
        System.out.println("per second once started: " + recordsPerSecond);
      }
      Runtime.getRuntime().halt(0); // A graceful shutdown is slow, and is not part of the benchmark.
    }
  }

  private static void exitWithError(String reason) {
    System.err.println(reason);
    Runtime.getRuntime().halt(1);
  }
}
