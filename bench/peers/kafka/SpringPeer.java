import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties.AckMode;
import org.springframework.kafka.retrytopic.RetryTopicConfiguration;
import org.springframework.kafka.retrytopic.RetryTopicConfigurationBuilder;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/** Spring Kafka with retry topics, on the orders of the `kafka` suite. It has a thread for each partition. */
@EnableKafka
public class SpringPeer {
  private static final Map<String, Object> CLIENT =
      Map.of("bootstrap.servers", System.getenv("SERVERS"), "auto.offset.reset", "earliest");
  private static final long HEALTHY = Long.parseLong(System.getenv("HEALTHY"));
  private static final long PAUSE_MS = Long.parseLong(System.getenv("PAUSE_MS"));

  private final ObjectMapper json = new ObjectMapper();
  private final AtomicLong handled = new AtomicLong();

  record Order(long id, String customer, String note) {}

  public static void main(String[] arguments) {
    new AnnotationConfigApplicationContext(SpringPeer.class).registerShutdownHook();
  }

  @KafkaListener(topics = "${TOPIC}", groupId = "${GROUP}", concurrency = "4")
  void handle(String body) throws JsonProcessingException, InterruptedException {
    json.readValue(body, Order.class);
    if (PAUSE_MS > 0) {
      Thread.sleep(PAUSE_MS);
    }
    long count = handled.incrementAndGet();
    if (count == 1 || count == HEALTHY) {
      System.out.println("handled " + count);
    }
  }

  @Bean
  KafkaTemplate<String, String> template() {
    return new KafkaTemplate<>(
        new DefaultKafkaProducerFactory<>(CLIENT, new StringSerializer(), new StringSerializer()));
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(
        new DefaultKafkaConsumerFactory<>(CLIENT, new StringDeserializer(), new StringDeserializer()));
    factory.getContainerProperties().setAckMode(AckMode.BATCH);
    return factory;
  }

  @Bean
  RetryTopicConfiguration retryTopics(KafkaTemplate<String, String> template) {
    return RetryTopicConfigurationBuilder.newInstance()
        .maxAttempts(2)
        .concurrency(1)
        .notRetryOn(List.of(JsonProcessingException.class))
        .traversingCauses()
        .autoStartDltHandler(false)
        .create(template);
  }

  @Bean
  ThreadPoolTaskScheduler scheduler() {
    return new ThreadPoolTaskScheduler();
  }
}
