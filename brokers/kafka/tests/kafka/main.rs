//! Backstop against Apache Kafka, which `scripts/install-kafka` installs.

mod cluster;
mod harness;
