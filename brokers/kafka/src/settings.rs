//! The client settings that Backstop needs, on top of the user's.

use rdkafka::ClientConfig;

use crate::Address;

/// A client needs a group's name even to ask for offsets. Nothing is ever stored under this one.
pub(crate) const NO_GROUP: &str = "backstop";

/// The address's settings, with `defaults` for those that the user has left unset.
pub(crate) fn with_defaults(address: &Address, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = address.client_config();
    for (name, value) in defaults {
        if config.get(name).is_none() {
            config.set(*name, *value);
        }
    }
    config
}

/// For a client that reads for `group`. It never commits by itself, and never skips to the end of a topic.
pub(crate) fn for_reading(address: &Address, group: &str) -> ClientConfig {
    let defaults = [
        ("partition.assignment.strategy", "cooperative-sticky"),
        // What is fetched ahead, for each partition.
        ("queued.min.messages", "10000"),
        ("queued.max.messages.kbytes", "2048"),
        ("fetch.queue.backoff.ms", "5"),
        // A busy partition's next fetch has to wait for one that asks only for idle retry topics.
        ("fetch.wait.max.ms", "50"),
    ];
    let mut config = with_defaults(address, &defaults);
    config.set("group.id", group).set("auto.offset.reset", "earliest").set("enable.partition.eof", "true");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config
}
