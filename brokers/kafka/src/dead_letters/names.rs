//! What a topic's name says about it. Kafka itself keeps no link between a topic and its dead letters.

use crate::topic_name::is_topic_name;

/// Whether it is named as Backstop, Spring or Connect's users name dead-letter topics.
pub(crate) fn is_named_dead(topic: &str) -> bool {
    if topic.starts_with("backstop.") {
        return topic.ends_with(".dlq");
    }
    let name = topic.to_ascii_lowercase();
    let has_short_word = name.split(['.', '-', '_']).any(|word| word == "dlq" || word == "dlt");
    has_short_word || name.replace(['.', '-', '_'], "").contains("deadletter")
}

/// Whether another tool's letter on `dead_letters` may be sent to the topic that it names. Any producer can
/// write such a name, so Kafka's own topics and Backstop's are ruled out.
pub(crate) fn may_be_source(topic: &str, dead_letters: &str) -> bool {
    is_topic_name(topic) && topic != dead_letters && !topic.starts_with("__") && !topic.starts_with("backstop.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_names_are_known_and_live_topics_are_not() {
        let dead = ["orders-dlt", "orders.DLT", "dlq-lcc-7", "orders_dead_letters", "backstop.g.orders.dlq"];
        let live = ["orders", "adult", "orders-retry", "backstop.g.orders-dlt.replay", "backstop.g.t.dlq.removed"];
        assert_eq!((dead.map(is_named_dead), live.map(is_named_dead)), ([true; 5], [false; 5]));
    }

    #[test]
    fn a_letter_cannot_send_itself_to_a_private_topic() {
        let claims = ["orders", "orders-dlt", "__consumer_offsets", "backstop.g.t.state", "a b"];
        assert_eq!(claims.map(|claim| may_be_source(claim, "orders-dlt")), [true, false, false, false, false]);
    }
}
