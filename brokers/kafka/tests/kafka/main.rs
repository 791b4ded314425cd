//! Backstop against Apache Kafka, which `scripts/install-kafka` installs.

mod addresses;
mod certificates;
mod cluster;
mod harness;
mod operating;
mod operator;
mod other_tools;
mod replaying;
mod security;
