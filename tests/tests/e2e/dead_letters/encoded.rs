//! Filters on bodies that are Base64, compressed or Celery's.

use std::io::Write;

use backstop_driver::Sink;
use backstop_embedded::Embedded;
use backstop_engine::{Content, Outgoing};
use backstop_tests::no_aws;
use base64::prelude::*;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{Shell, parked};

/// What Celery 5.7 sent to SQS for three tasks: as JSON, with `compression="gzip"`, and pickled.
const CELERY: &str = include_str!("../../../fixtures/celery/sqs-bodies.txt");
const GOLD: &[u8] = br#"{"customer":{"tier":"gold"},"note":"???>>>???"}"#;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn base64(bytes: &[u8]) -> Vec<u8> {
    BASE64_STANDARD.encode(bytes).into()
}

/// A folder whose `q.db` has these dead letters, as `m-0`, `m-1` and so on.
async fn with_dead_letters(bodies: &[Vec<u8>]) -> (Shell, Embedded) {
    let shell = Shell::new(no_aws());
    let file = Embedded::create(&shell.folder.path().join("q.db")).unwrap();
    file.ensure_queue("q", Default::default()).unwrap();
    for (number, body) in bodies.iter().enumerate() {
        let letter = Content { body: body.clone().into(), ..parked(number, "-", "q", "KeyError", "no price") };
        file.send("q-dlq", &[&Outgoing::from(letter)]).await.unwrap().remove(0).unwrap();
    }
    (shell, file)
}

fn ids(listed: &Value) -> Vec<&str> {
    listed["messages"].as_array().unwrap().iter().map(|message| message["id"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_field_is_found_beneath_each_usual_encoding() {
    let in_lines = base64(&gzip(GOLD)).chunks(20).flat_map(|line| [line, b"\r\n"].concat()).collect();
    let in_sns = json!({ "Type": "Notification", "TopicArn": "t", "Message": BASE64_STANDARD.encode(gzip(GOLD)) });
    let bodies = [
        GOLD.to_vec(),
        base64(GOLD),
        BASE64_URL_SAFE_NO_PAD.encode(GOLD).into(),
        gzip(GOLD),
        gzip(&["\u{FEFF}".as_bytes(), GOLD].concat()),
        [gzip(&GOLD[..9]), gzip(&GOLD[9..])].concat(),
        base64(&base64(GOLD)),
        in_lines,
        in_sns.to_string().into(),
    ];
    let (shell, _) = with_dead_letters(&bodies).await;
    assert_eq!(shell.json("dlq list q.db --field customer.tier=gold", 0)["listed"], bodies.len());
    assert_eq!(shell.text("dlq list q.db --field customer.tier=tin", 0), "0 dead letters\n");
    // The encoded text is still a field, beside what it holds.
    assert_eq!(ids(&shell.json("dlq list q.db --field Message=H4sI* --field customer.tier=gold", 0)), ["m-8"]);
}

#[tokio::test]
async fn celerys_tasks_are_chosen_by_name_and_argument_and_replayed_byte_for_byte() {
    let bodies: Vec<Vec<u8>> = CELERY.lines().map(Into::into).collect();
    let (shell, _) = with_dead_letters(&bodies).await;
    for (field, id) in [
        ("body.customer.tier=gold", "m-0"),
        ("body.0.0=8", "m-1"),
        ("body.1.customer.tier=silver", "m-1"),
        ("headers.task=shop.ship", "m-2"),
    ] {
        assert_eq!(ids(&shell.json(&format!("dlq list q.db --field {field}"), 0)), [id], "{field}");
    }
    let shown = shell.text("dlq show q.db m-1", 0);
    assert!(shown.contains("Decoded from Base64, Celery, Base64, zlib\n  {\"body\":[[8], "), "{shown}");

    let rules = "[[redrive]]\nname = 'silver'\nbody.body.customer.tier = 'silver'\naction = 'redrive'";
    std::fs::write(shell.folder.path().join("rules.toml"), rules).unwrap();
    assert_eq!(shell.json("dlq redrive q.db --policy rules.toml --yes", 0)["replayed"], 1);
    assert!(shell.command("run q.db -- sh -c").arg("cat > seen").output().unwrap().status.success());
    assert_eq!(std::fs::read(shell.folder.path().join("seen")).unwrap(), bodies[1]);
}

#[tokio::test]
async fn what_cannot_be_read_is_counted_and_left_alone() {
    // Members of a gzip file follow one another, so this is 512 MiB in well under one.
    let bomb =
        [gzip(br#"{"customer":{"tier":"gold"},"pad":""#), gzip(&vec![b'a'; 1 << 20]).repeat(512), gzip(br#""}"#)]
            .concat();
    let celery = json!({ "body": BASE64_STANDARD.encode(&bomb), "properties": { "body_encoding": "base64" } });
    let too_large = [base64(&bomb), gzip(&bomb), celery.to_string().into(), bomb];
    let whole = gzip(GOLD);
    let not_json = [
        b"order123".to_vec(),
        b"deadbeefdeadbeefdeadbeefdeadbeef".to_vec(),
        b"5fea7756-0ea4-451a-a703-a558b933e274".to_vec(),
        b"xylophone".to_vec(),
        base64(b"12345"),
        base64(b"{not json"),
        whole[..whole.len() - 4].to_vec(),
        (0..6).fold(GOLD.to_vec(), |inner, _| base64(&inner)),
        Vec::new(),
    ];
    let (shell, _) = with_dead_letters(&[&too_large[..], &not_json].concat()).await;

    let listed = shell.json("dlq list q.db --field customer.tier=gold", 0);
    assert_eq!(listed["unread_bodies"], json!({ "not_json": not_json.len(), "too_large": too_large.len() }));
    for command in ["list q.db", "export q.db -", "redrive q.db --dry-run"] {
        let said = shell.text(&format!("dlq {command} --field customer.tier=gold --id m-0,m-4"), 0);
        assert!(said.contains("decodes to more than 8 MiB") && said.contains("is not JSON"), "{said}");
    }
    assert!(shell.text("dlq show q.db m-0", 0).ends_with("Not decoded: its body decodes to more than 8 MiB\n"));
    for number in too_large.len()..too_large.len() + not_json.len() {
        assert!(!shell.text(&format!("dlq show q.db m-{number}"), 0).contains("ecoded"), "m-{number}");
    }
}
