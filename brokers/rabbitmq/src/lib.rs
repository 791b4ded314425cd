//! RabbitMQ as one of Backstop's brokers.
