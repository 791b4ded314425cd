//! Apache Kafka as one of Backstop's brokers.
