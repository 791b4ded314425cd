package shop;

import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.LogAndContinueProcessingExceptionHandler;
import org.apache.kafka.streams.kstream.Consumed;

/** Kafka Streams on -Dtopic. It writes its dead letters in transactions. */
public final class Stream {
  private Stream() {}

  public static void main(String[] arguments) {
    String topic = System.getProperty("topic");
    var settings = new Properties();
    settings.put("bootstrap.servers", System.getProperty("servers"));
    settings.put("application.id", topic);
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("processing.exception.handler", LogAndContinueProcessingExceptionHandler.class);
    settings.put("errors.dead.letter.queue.topic.name", topic + "-dlq");

    var builder = new StreamsBuilder();
    builder.stream(topic, Consumed.with(Serdes.String(), Serdes.String())).foreach((key, order) -> Orders.handle(order));
    new KafkaStreams(builder.build(), settings).start();
  }
}
