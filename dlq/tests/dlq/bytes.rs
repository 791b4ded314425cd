//! Dead letters that are not plain text.

use backstop_dlq::wording::repair;
use backstop_dlq::{ExportReader, ExportWriter, Filter, Letter, Record, Repair};
use backstop_engine::{Attribute, AttributeValue, Attributes, Body, Content, Context, Delivery, LogPosition, Message};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{Rig, START};

fn letter(content: Content) -> Letter {
    Letter(Message::open("orders-dlq", Delivery { id: "m-1".into(), content, ..Delivery::default() }))
}

fn repeated() -> Attributes {
    let mut attributes = Attributes::new();
    attributes.push("hop".into(), Attribute::text("first"));
    attributes.push("hop".into(), Attribute::binary(*b"last"));
    attributes.push("none".into(), Attribute { data_type: "Binary".into(), value: AttributeValue::Null });
    attributes
}

fn export(folder: &TempDir, letters: &[Letter]) -> std::path::PathBuf {
    let path = folder.path().join("export.jsonl");
    let mut file = ExportWriter::create(&path).unwrap();
    letters.iter().for_each(|letter| file.write(letter.clone()).unwrap());
    file.sync().unwrap();
    path
}

#[test]
fn only_the_records_that_need_it_have_version_2() {
    let position = Some(LogPosition { topic: "orders".into(), partition: 1, offset: 7 });
    let context = Some(Context { id: "m-0".into(), position, ..Context::default() }.into());
    let letters = [
        letter(Content { attributes: [("a".into(), Attribute::binary([0xFF]))].into(), ..Content::new("") }),
        letter(Content { body: Body::NULL, ..Content::default() }),
        letter(Content { body: vec![0xFF; 9 << 20].into(), ..Content::default() }),
        letter(Content { key: Some(vec![0xFE].into()), ..Content::new("x") }),
        letter(Content { attributes: repeated(), ..Content::new("x") }),
        letter(Content { properties: [("type".into(), Attribute::text("a"))].into(), ..Content::new("x") }),
        Letter(Message { context, ..letter(Content::new("x")).0 }),
    ];
    let folder = TempDir::new().unwrap();
    let path = export(&folder, &letters);
    let text = std::fs::read_to_string(&path).unwrap();
    assert_eq!(text.lines().map(|line| &line[5..6]).collect::<String>(), "1222222");
    assert!(ExportReader::open(&path).unwrap().map(Result::unwrap).eq(letters));
}

#[test]
fn a_body_that_an_edit_has_lost_is_no_tombstone() {
    let folder = TempDir::new().unwrap();
    let (path, whole) = (folder.path().join("edited"), json!(Record::from(letter(Content::new("x")))));
    let (mut nulled, mut missing) = (whole.clone(), whole);
    nulled["body"] = Value::Null;
    missing["v"] = 2.into();
    missing.as_object_mut().unwrap().remove("body");
    for record in [nulled, missing] {
        std::fs::write(&path, record.to_string()).unwrap();
        let refusal = ExportReader::open(&path).unwrap().next().unwrap().unwrap_err().to_string();
        assert!(refusal.contains("body"), "{refusal}");
    }
}

#[tokio::test(start_paused = true)]
async fn sqs_is_sent_nothing_of_an_export_that_it_cannot_carry() {
    let rig = Rig::new("orders");
    let binary = Content { body: vec![0xFF].into(), ..Content::default() };
    let path = export(&rig.folder, &[letter(Content::new("fine")), letter(binary)]);
    let refusal = rig.open().await.import(&path, |_, _| {}).await.unwrap_err().to_string();
    assert!(refusal.contains("line 2") && refusal.contains("not UTF-8"), "{refusal}");
    assert_eq!(rig.sqs.depth(&rig.dlq).total(), 0);
}

#[test]
fn a_filter_sees_each_value_of_a_name_and_no_null() {
    let letter = letter(Content { attributes: repeated(), ..Content::new("x") });
    let matches = |name: &str, value: &str| {
        Filter { attributes: vec![(name.into(), value.into())], ..Filter::default() }.matches(&letter, START)
    };
    assert!(matches("hop", "first") && matches("hop", "last"));
    assert!(!matches("none", "") && !matches("none", "*"));
}

#[test]
fn a_repair_shows_the_bytes_that_it_replaces() {
    let shown = |before, after: &str| repair(&Repair { id: String::new(), before, after: after.into() });
    assert_eq!(shown(b"caf\xE9".to_vec().into(), "caf\u{FFFD}"), "  - caf\\xe9\n  + caf\u{FFFD}");
    assert_eq!(shown(Body::NULL, ""), "  - (null)\n  + ");
}
