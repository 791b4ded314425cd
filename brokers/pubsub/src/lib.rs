//! Google Cloud Pub/Sub as one of Backstop's brokers.
