package shop;

import java.nio.file.Files;
import java.nio.file.Path;

/** The handler that every tool runs. Its ledger is closed until the file that -Dledger names is there. */
final class Orders {
  private Orders() {}

  static void handle(String order) {
    if (order.contains("unpriced")) {
      throw new IllegalArgumentException("order " + order.replaceAll("\\D", "") + " has no price");
    }
    if (order.contains("booked") && !Files.exists(Path.of(System.getProperty("ledger")))) {
      throw new IllegalStateException("the ledger is closed");
    }
    System.out.println("handled " + order);
  }
}
