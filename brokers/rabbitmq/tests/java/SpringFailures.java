import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CountDownLatch;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;

/** Fails COUNT messages of QUEUE, and has Spring republish them. Arguments: URL QUEUE ERROR_QUEUE COUNT. */
public final class SpringFailures {
  private SpringFailures() {}

  public static void main(String[] arguments) throws InterruptedException {
    CachingConnectionFactory connections = new CachingConnectionFactory(URI.create(arguments[0]));
    RepublishMessageRecoverer recoverer = new RepublishMessageRecoverer(new RabbitTemplate(connections), "", arguments[2]);
    CountDownLatch left = new CountDownLatch(Integer.parseInt(arguments[3]));

    SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(connections);
    container.setQueueNames(arguments[1]);
    container.setMessageListener(SpringFailures::handle);
    container.setAdviceChain(RetryInterceptorBuilder.stateless().maxRetries(0).recoverer((message, cause) -> {
      recoverer.recover(message, cause);
      left.countDown();
    }).build());
    container.start();
    left.await();
    container.stop();
    connections.destroy();
  }

  private static void handle(Message message) {
    String body = new String(message.getBody(), StandardCharsets.UTF_8);
    if (body.startsWith("closed")) {
      throw new IllegalStateException("the ledger is closed");
    }
    Integer.parseInt(body);
  }
}
