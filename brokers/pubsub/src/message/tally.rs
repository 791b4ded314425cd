//! A note on the retry subscription that counts an ordered message's attempts. This is a stored format.

use backstop_engine::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::Message;

/// A note has this attribute, and nothing else.
pub(super) const TALLY_ATTRIBUTE: &str = "backstop.tally";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Of the delivery.
    pub(crate) id: String,
    pub(crate) attempts: u32,
    pub(crate) first_received_at: Timestamp,
    /// When the message is to be tried again.
    pub(crate) due: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    #[serde(flatten)]
    tally: Tally,
}

impl Tally {
    pub(crate) fn into_message(self) -> Message {
        let json = serde_json::to_string(&Stored { v: VERSION, tally: self }).expect("a tally is plain data");
        Message { attributes: [(TALLY_ATTRIBUTE.into(), json)].into(), ..Message::default() }
    }

    /// None for any other message.
    pub(crate) fn read(message: &Message) -> Option<Self> {
        let json = message.attributes.get(TALLY_ATTRIBUTE).filter(|_| message.attributes.len() == 1)?;
        let stored: Stored = serde_json::from_str(json).ok()?;
        (stored.v == VERSION && message.data.is_empty()).then_some(stored.tally)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_opening() {
        let json =
            r#"{"v":1,"id":"7","attempts":3,"first_received_at":"2027-01-02T03:04:05Z","due":"2027-01-02T03:04:06Z"}"#;
        let tally =
            Tally::read(&Message { attributes: [(TALLY_ATTRIBUTE.into(), json.into())].into(), ..Message::default() });
        let tally = tally.unwrap();
        assert_eq!((&*tally.id, tally.attempts, tally.due.since(tally.first_received_at).as_secs()), ("7", 3, 1));
        assert_eq!(Tally::read(&tally.clone().into_message()), Some(tally));
    }
}
