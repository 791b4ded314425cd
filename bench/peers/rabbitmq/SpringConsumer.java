import java.net.URI;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import tools.jackson.databind.json.JsonMapper;

/** Parses each message, and rejects one that fails to the queue's dead-letter exchange. */
public final class SpringConsumer {
  private static final int COUNT = Integer.parseInt(System.getenv("BENCH_COUNT"));
  private static final AtomicInteger CALLS = new AtomicInteger();
  private static volatile long began;

  private SpringConsumer() {}

  /** The body of a message. */
  public record Order(String id, int quantity, String note) {}

  public static void main(String[] arguments) {
    JsonMapper json = new JsonMapper();
    CachingConnectionFactory connections = new CachingConnectionFactory(URI.create(System.getenv("BENCH_SERVER")));
    SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(connections);
    container.setQueueNames(System.getenv("BENCH_QUEUE"));
    container.setDefaultRequeueRejected(false);
    // The default handler logs a stack trace for each failure.
    container.setErrorHandler(failure -> {});
    container.setMessageListener(message -> {
      json.readValue(message.getBody(), Order.class);
      countSuccess();
    });
    container.start();
  }

  /** Prints how many seconds the last four fifths of the healthy messages took. */
  private static void countSuccess() {
    int calls = CALLS.incrementAndGet();
    if (calls == COUNT / 5) {
      began = System.nanoTime();
    } else if (calls == COUNT) {
      System.out.println("took " + (System.nanoTime() - began) / 1e9);
    }
  }
}
