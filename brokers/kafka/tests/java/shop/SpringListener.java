package shop;

import java.util.Map;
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
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.retrytopic.RetryTopicConfiguration;
import org.springframework.kafka.retrytopic.RetryTopicConfigurationBuilder;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.FixedBackOff;

/** Spring Kafka on two topics: -Drecovered has the plain recoverer, and -Dretried has retry topics. */
@EnableKafka
public class SpringListener {
  private static final Map<String, Object> CLIENT =
      Map.of("bootstrap.servers", System.getProperty("servers"), "auto.offset.reset", "earliest");

  public static void main(String[] arguments) {
    new AnnotationConfigApplicationContext(SpringListener.class).registerShutdownHook();
  }

  @KafkaListener(topics = "${recovered}", groupId = "${recovered}")
  void recovered(String order) {
    Orders.handle(order);
  }

  @KafkaListener(topics = "${retried}", groupId = "${retried}")
  void retried(String order) {
    Orders.handle(order);
  }

  @Bean
  KafkaTemplate<String, String> template() {
    return new KafkaTemplate<>(
        new DefaultKafkaProducerFactory<>(CLIENT, new StringSerializer(), new StringSerializer()));
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory(
      KafkaTemplate<String, String> template) {
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(
        new DefaultKafkaConsumerFactory<>(CLIENT, new StringDeserializer(), new StringDeserializer()));
    factory.setCommonErrorHandler(
        new DefaultErrorHandler(new DeadLetterPublishingRecoverer(template), new FixedBackOff(0, 0)));
    return factory;
  }

  @Bean
  RetryTopicConfiguration retryTopics(KafkaTemplate<String, String> template) {
    return RetryTopicConfigurationBuilder.newInstance()
        .includeTopic(System.getProperty("retried"))
        .fixedBackOff(10)
        .maxAttempts(2)
        .autoStartDltHandler(false)
        .create(template);
  }

  @Bean
  ThreadPoolTaskScheduler scheduler() {
    return new ThreadPoolTaskScheduler();
  }
}
