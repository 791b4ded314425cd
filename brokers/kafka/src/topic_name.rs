//! The names that Kafka allows a topic.

pub(crate) const LONGEST_TOPIC: usize = 249;

pub(crate) fn is_topic_name(name: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=LONGEST_TOPIC).contains(&name.len()) && name.chars().all(is_legal) && name != "." && name != ".."
}
