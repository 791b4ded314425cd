//! A message's bytes are untouched.

use backstop_dlq::{Filter, Plan, Task};
use backstop_driver::Purpose;
use backstop_engine::{Attribute, Attributes, Content, Message};

use crate::Fixture;
use crate::policy::{FLAKY, POISON, fail};
use crate::rig::{Rig, name_of, named};

/// Those that a queue's limits allow are sent.
fn common_contents() -> Vec<Content> {
    let attributes = [("city".into(), Attribute::text("Zürich 東京")), ("tenant".into(), Attribute::text("a b"))];
    vec![
        Content { attributes: attributes.into(), ..Content::new("\u{FEFF} é😀\r\n\t\"\\u0000 <&>\n") },
        Content::new("x".repeat(200_000)),
        Content::new(""),
        Content { body: (0..=u8::MAX).collect::<Vec<_>>().into(), ..Content::default() },
    ]
}

/// Through a retry, a park, an export, a delete, an import and a redrive.
pub async fn bytes_survive_every_trip<F: Fixture>() {
    let rig = Rig::<F>::unordered().await;
    let limits = rig.info().await.limits;
    let common = common_contents().into_iter().filter(|content| limits.check(content).is_ok());
    let contents = common.chain(F::awkward_contents()).enumerate();
    let sent: Vec<_> = contents.map(|(place, content)| named(&place.to_string(), content)).collect();
    let count = sent.len();
    rig.send_contents(sent.clone()).await;

    let consumer = rig.consume(|_, call| fail(if call == 1 { FLAKY } else { POISON }));
    consumer.until("all are parked", |record| record.parked == count).await;
    consumer.stop().await.calls.iter().for_each(|call| assert_whole(&call.message, &sent, "to the handler"));
    rig.letters().await.iter().for_each(|letter| assert_whole(letter, &sent, "to the dead-letter queue"));

    let export = rig.folder.path().join("export.jsonl");
    let filter = Filter { errors: vec![POISON.into()], ..Filter::default() };
    let delete = Plan { task: Task::Delete, filter, export: Some(export.clone()), ..Plan::default() };
    assert_eq!(rig.run(&delete).await.tally.removed, count as u64);
    assert_eq!(rig.parked_names().await, [""; 0]);
    let imported = rig.dead_letters(Purpose::Replay).await.import(&export, |_, _| {}).await;
    assert_eq!(imported.expect("the export can be imported").without_context, 0);
    rig.letters().await.iter().for_each(|letter| assert_whole(letter, &sent, "through an export"));

    assert_eq!(rig.run(&Plan::default()).await.tally.replayed, count as u64);
    let consumer = rig.consume(|_, _| Ok(()));
    consumer.until("all are back", |record| record.handled().len() == count).await;
    consumer.stop().await.calls.iter().for_each(|call| assert_whole(&call.message, &sent, "back from a redrive"));
}

fn assert_whole(message: &Message, sent: &[Content], trip: &str) {
    let place: usize = name_of(message).parse().expect("its name is its place");
    let (sent, came) = (&sent[place], message.content());
    assert!(came.body == sent.body, "the body of message {place} changed on its way {trip}");
    assert_eq!(came.key, sent.key, "the key of message {place}, {trip}");
    assert_eq!(named_in(&came.attributes, &sent.attributes), sent.attributes, "message {place}, {trip}");
    assert_eq!(named_in(&came.properties, &sent.properties), sent.properties, "message {place}, {trip}");
}

/// A broker may add attributes and properties of its own.
fn named_in(came: &Attributes, sent: &Attributes) -> Attributes {
    let mut came = came.clone();
    came.retain(|name, _| sent.contains_key(name));
    came
}
