//! Exports and journals.

use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backstop_dlq::{DeadLetters, Disposition, Ending, Error, ExportReader, ExportWriter, Journals, Letter, Plan, Why};
use backstop_embedded::Embedded;
use backstop_engine::{Attribute, Content};

use crate::replaying::ten_attributes;
use crate::rig::{Rig, by_error, policy};

const EXPORT_V1: &str = r#"{"v":1,"message_id":"m-2","queue":"arn:aws:sqs:us-east-1:000000000000:orders-dlq","sent_at":"2027-01-02T05:00:09.000Z","group":"acme","trace":"Root=1-2-3","attributes":{"key":{"type":"Binary","binary":"AP8="}},"context":{"state":"dead","id":"m-1","source":"arn:aws:sqs:us-east-1:000000000000:orders","at":"2027-01-02T05:00:09.000Z","reason":"permanent","class":"permanent","rule":"ledger","error":{"type":"LedgerClosed","message":"closed","stage":"handle"}},"body":"{\"id\": 1}"}"#;

const JOURNAL_V1: &str = r#"{"event":"start","v":1,"run":"20270102-050412-187c4e","at":"2027-01-02T05:04:12.187Z","who":"deploy@ci","rate":100.0,"terms":{"task":"redrive","queue":"q-dlq","filter":{"errors":["Ledger"],"since":{"seconds_ago":60},"fields":[["id","o-*"]]},"keep":true,"max_redrives":3}}
{"event":"fate","at":"2027-01-02T05:04:12.200Z","id":"m-1","message_id":"m-2","sent_at":"2027-01-02T05:00:09.000Z","fate":"replayed","to":"q","repaired":true,"detail":"mended"}
{"event":"fate","at":"2027-01-02T05:04:12.200Z","id":"m-3","message_id":"m-4","sent_at":"2027-01-02T05:00:09.000Z","fate":"stayed","why":"redrive-limit"}
{"event":"removed","at":"2027-01-02T05:04:12.210Z","message_ids":["m-2"]}
{"event":"end","at":"2027-01-02T05:04:13.000Z","ending":"finished","coverage":{"seen":2,"unseen":0,"gap":null,"left_hidden":0}}
"#;

fn write(rig: &Rig, text: &str) -> PathBuf {
    let path = rig.folder.path().join("file.jsonl");
    std::fs::write(&path, text).unwrap();
    path
}

fn read(path: &Path) -> Vec<Letter> {
    ExportReader::open(path).unwrap().map(Result::unwrap).collect()
}

async fn export(queue: &DeadLetters, path: &Path) -> Vec<Letter> {
    let mut file = ExportWriter::create(path).unwrap();
    queue.scan(|letter| file.write(letter).map(ControlFlow::Continue)).await.unwrap();
    file.sync().unwrap();
    read(path)
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test(start_paused = true)]
async fn an_export_is_read_back_whole_on_sqs_and_on_an_embedded_queue() {
    let rig = Rig::new("orders");
    rig.put(&rig.queue, Content { trace: Some("Root=1-2-3".into()), group: Some("acme".into()), ..ten_attributes() });
    rig.exhaust_receives();
    rig.park_with(&ten_attributes(), &rig.context("KeyError: \"price\"\n"));
    rig.park("\u{FEFF} line\r\n\u{2028}✓", "KeyError");
    rig.put(&rig.dlq, Content::new("a stray"));
    let path = rig.folder.path().join("first.jsonl");
    let facts = |letters: Vec<Letter>| -> Vec<_> {
        let owned =
            |l: &Letter| (l.id().to_owned(), l.source().map(String::from), l.content().clone(), l.error().cloned());
        letters.iter().map(|letter| (owned(letter), letter.first_sent_at(), letter.arrived_at())).collect()
    };
    let before = facts(export(&rig.open().await, &path).await);
    assert_eq!((before.len(), mode(&path)), (4, 0o600));
    assert!(matches!(ExportWriter::create(&path), Err(Error::Exists(_))));

    let other = Rig::new("orders");
    other.sqs.skip(Duration::from_hours(5));
    let file = Embedded::in_memory().unwrap();
    file.ensure_queue("orders", Default::default()).unwrap();
    file.skip_to(other.sqs.clock().now()).unwrap();
    for (name, queue) in
        [("sqs", other.open().await), ("file", DeadLetters::open(Arc::new(file), "orders").await.unwrap())]
    {
        assert_eq!(queue.import(&path, |_, _| {}).await.unwrap().imported, 4);
        assert_eq!(facts(export(&queue, &rig.folder.path().join(name)).await), before, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn version_one_of_an_export_opens_however_it_was_saved() {
    let rig = Rig::new("orders");
    let letters = read(&write(&rig, &format!("\u{FEFF}{EXPORT_V1}\r\n\r\n  {EXPORT_V1}")));
    assert_eq!((letters.len(), &letters[0]), (2, &letters[1]));
    let letter = &letters[0];
    assert_eq!((letter.id(), letter.rule(), letter.source()), ("m-1", "ledger", Some(&*rig.queue)));
    assert_eq!((letter.body(), &letter.content().attributes["key"]), ("{\"id\": 1}", &Attribute::binary([0, 255])));
}

#[tokio::test(start_paused = true)]
async fn one_bad_line_is_named_and_nothing_is_imported() {
    let rig = Rig::new("orders");
    for (line, fault) in [
        (EXPORT_V1[..200].to_owned(), "EOF"),
        (EXPORT_V1.replace("\"v\":1", "\"v\":3"), "upgrade"),
        (EXPORT_V1.replace("attributes", "Attributes"), "unknown field"),
        (EXPORT_V1.replace("id\\\": 1", "\\u001b"), "U+001B"),
        (format!("[{EXPORT_V1}]"), "one JSON object"),
        (r#"{"id":"o-1"}"#.into(), "backstop send"),
        (format!("{{\"v\":1,\"body\":{}}}", "[".repeat(100_000)), "line 2"),
        ("x".repeat(129 << 20), "128 MiB"),
    ] {
        let path = write(&rig, &format!("{EXPORT_V1}\n{line}\n"));
        let error = rig.open().await.import(&path, |_, _| {}).await.unwrap_err().to_string();
        assert!(error.contains("line 2: ") && error.contains(fault), "{error}");
    }
    assert_eq!(rig.sqs.counts().send, 0);
}

#[tokio::test(start_paused = true)]
async fn a_journal_says_who_did_what_to_each_message_and_holds_no_body() {
    let rig = Rig::new("orders");
    rig.park("secret one", "Ledger: secret error");
    rig.park("secret two", "KeyError");
    let policy = policy("[[redrive]]\nname = 'mended'\nclass = 'permanent'\naction = 'redrive'");
    let plan =
        Plan { filter: by_error("Ledger"), policy: Some(policy.clone()), who: "deploy@ci".into(), ..Plan::default() };
    let report = rig.run(&plan).await;

    let mut fates = Vec::new();
    let (journals, run) = (rig.journals(), report.run.unwrap());
    let audit = journals.audit(&run, |fate| {
        fates.push((fate.id, fate.disposition, fate.detail));
        Ok::<_, Error>(())
    });
    let audit = audit.await.unwrap();
    assert_eq!((&*audit.sessions[0].who, audit.terms.policy_hash.as_deref()), ("deploy@ci", Some(policy.hash())));
    assert_eq!((audit.terms.filter, audit.tally), (plan.filter, report.tally));
    fates.sort_by(|a, b| a.0.cmp(&b.0));
    let replayed = Disposition::Replayed { to: rig.queue.clone(), repaired: false, follower: false, bare: None };
    let stayed = ("first-1".into(), Disposition::Stayed { why: Why::NotChosen }, String::new());
    assert_eq!(fates, [("first-0".into(), replayed, "mended".into()), stayed]);
    assert!(!std::fs::read_to_string(&audit.journal).unwrap().contains("secret"));
    assert_eq!((mode(&audit.journal), mode(audit.journal.parent().unwrap())), (0o600, 0o700));
}

#[tokio::test(start_paused = true)]
async fn version_one_of_a_journal_opens_and_damage_is_named() {
    let rig = Rig::new("orders");
    let audit =
        async |text: &str| Journals::new("").audit(write(&rig, text).to_str().unwrap(), |_| Ok::<_, Error>(())).await;
    let read = audit(JOURNAL_V1).await.unwrap();
    assert_eq!((read.ending, read.terms.keep, &*read.sessions[0].who), (Some(Ending::Finished), true, "deploy@ci"));
    assert_eq!((read.tally.repaired, read.tally.removed, read.tally.stayed_for(Why::RedriveLimit)), (1, 1, 1));
    assert!(audit(&JOURNAL_V1.replace("\"v\":1", "\"v\":2")).await.unwrap_err().to_string().contains("upgrade"));
    assert!(audit(&JOURNAL_V1.replace("stayed", "lost")).await.unwrap_err().to_string().contains("line 3"));
}

#[tokio::test(start_paused = true)]
async fn a_policys_reason_brings_no_part_of_a_body_and_no_credential_into_a_journal() {
    let rig = Rig::new("orders");
    rig.park(r#"{"card":"4111111111111111"}"#, "KeyError");
    let reason = "charge 4111111111111111 again at postgres://app:hunter2@db";
    let rules = format!("[[redrive]]\nname = 'mended'\nclass = 'permanent'\naction = 'redrive'\nreason = '{reason}'");
    let report = rig.run(&Plan { policy: Some(policy(&rules)), ..Plan::default() }).await;
    let journal = std::fs::read_to_string(report.journal.unwrap()).unwrap();
    assert!(
        journal.contains("mended: charge") && !journal.contains("41111111") && !journal.contains("hunter2"),
        "{journal}"
    );
}
