package example;

import com.amazonaws.services.lambda.runtime.Context;
import com.amazonaws.services.lambda.runtime.RequestHandler;
import com.amazonaws.services.lambda.runtime.events.SQSEvent;
import com.amazonaws.services.lambda.runtime.events.SQSEvent.SQSMessage;
import com.google.gson.Gson;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.util.List;

/** An SQS handler that knows nothing of Backstop. Try it with examples/orders.jsonl. */
public final class App implements RequestHandler<SQSEvent, Void> {
    private static final Gson GSON = new Gson();

    record Line(int quantity) {}

    record Order(String warehouse, List<Line> lines) {}

    static final class ValidationException extends RuntimeException {
        private static final long serialVersionUID = 1;

        ValidationException(String message) {
            super(message);
        }
    }

    private static void ship(SQSMessage message) {
        Order order = GSON.fromJson(message.getBody(), Order.class);
        if (order.lines().stream().anyMatch(line -> line.quantity() < 1)) {
            throw new ValidationException("quantity must be at least 1");
        }
        // A warehouse that is down for the first three deliveries.
        int deliveries = Integer.parseInt(message.getAttributes().get("ApproximateReceiveCount"));
        if ("north".equals(order.warehouse()) && deliveries <= 3) {
            throw new UncheckedIOException(new ConnectException("Connection refused: north.example.com"));
        }
    }

    @Override
    public Void handleRequest(SQSEvent event, Context context) {
        event.getRecords().forEach(App::ship);
        return null;
    }
}
