package shop;

import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** A sink for Kafka Connect, which reports the orders that fail. */
public class ConnectSink extends SinkConnector {
  @Override
  public String version() {
    return "1";
  }

  @Override
  public ConfigDef config() {
    return new ConfigDef();
  }

  @Override
  public Class<? extends Task> taskClass() {
    return Writer.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int most) {
    return List.of(Map.of("topics", System.getProperty("topic")));
  }

  @Override
  public void start(Map<String, String> settings) {}

  @Override
  public void stop() {}

  /** Its one task. */
  public static class Writer extends SinkTask {
    @Override
    public String version() {
      return "1";
    }

    @Override
    public void put(Collection<SinkRecord> records) {
      for (SinkRecord record : records) {
        try {
          Orders.handle(String.valueOf(record.value()));
        } catch (RuntimeException failure) {
          context.errantRecordReporter().report(record, failure);
        }
      }
    }

    @Override
    public void start(Map<String, String> settings) {}

    @Override
    public void stop() {}
  }
}
