//! Kafka's lines in `backstop status`.

use std::collections::BTreeMap;

use backstop_driver::Figure;
use backstop_engine::Depth;

use crate::Topics;

/// Sorts a group's lag in each of its topics by what the records are waiting for.
pub(crate) fn figures(topics: &Topics, lag: &BTreeMap<String, Depth>) -> Vec<Figure> {
    let of = |topic: &String| lag.get(topic).copied().unwrap_or_default();
    let (source, replay) = (of(&topics.source), of(&topics.replay));
    let copies = topics.retries.iter().map(|topic| of(topic).total()).sum();
    vec![
        Figure { key: "lag", label: "Lag", value: source.visible },
        Figure { key: "unfinished", label: "Unfinished", value: source.hidden + replay.hidden },
        Figure { key: "retries_waiting", label: "Retries waiting", value: copies },
        Figure { key: "replays_waiting", label: "Replays waiting", value: replay.visible },
    ]
}
