//! A file moves to version 2 only when it must, and loses nothing on the way.

use std::path::{Path, PathBuf};

use backstop_conformance::Fixture;
use backstop_driver::Error;
use backstop_embedded::Embedded;
use backstop_engine::{Content, Delivery, Outgoing};
use tempfile::TempDir;

use crate::conformance::File;

/// A file as the first release wrote it.
fn version_1(folder: &TempDir) -> PathBuf {
    let path = folder.path().join("old.db");
    sql(&path).execute_batch(include_str!("../../../../tests/fixtures/embedded-v1.sql")).unwrap();
    path
}

fn sql(path: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(path).unwrap()
}

fn version(path: &Path) -> i32 {
    sql(path).query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap()
}

fn everything(file: &Embedded) -> Vec<Vec<Delivery>> {
    file.queues().unwrap().iter().map(|queue| file.browse(queue, 0).unwrap().0).collect()
}

fn load(file: &Embedded, contents: &[Content]) {
    let messages = contents.iter().map(|content| Content { group: Some("g".into()), ..content.clone() });
    let messages = messages.map(|content| Ok::<_, Error>(Outgoing::from(content)));
    file.load(&file.queues().unwrap()[0], None, messages).unwrap();
}

#[test]
fn a_version_1_file_is_migrated_by_the_first_message_that_needs_it() {
    let folder = TempDir::new().unwrap();
    let path = version_1(&folder);
    let (file, other_process) = (Embedded::open(&path).unwrap(), Embedded::open(&path).unwrap());
    assert!(!everything(&other_process).concat().is_empty());
    load(&file, &[Content::new("plain")]);
    let before = everything(&file);
    assert_eq!(version(&path), 1);

    let awkward = File::awkward_contents();
    load(&file, &awkward);
    assert_eq!(version(&path), 2);
    for reader in [other_process, Embedded::open(&path).unwrap()] {
        let mut after = everything(&reader);
        let added = after[0].split_off(before[0].len());
        assert_eq!(after, before);
        assert!(added.into_iter().map(|one| Content { group: None, ..one.content }).eq(awkward.clone()));
    }
}

#[test]
fn a_load_that_fails_leaves_the_version_alone() {
    let folder = TempDir::new().unwrap();
    let path = version_1(&folder);
    let file = Embedded::open(&path).unwrap();
    let keyed = Content { key: Some("k".into()), group: Some("g".into()), ..Content::new("x") };
    let messages = [Ok(keyed.clone().into()), Err(Error::Invalid("a bad line".into()))];
    file.load(&file.queues().unwrap()[0], None, messages).unwrap_err();
    assert_eq!(version(&path), 1);

    load(&file, std::slice::from_ref(&keyed));
    assert_eq!(everything(&file)[0].last().unwrap().content, keyed);
}

#[test]
fn an_unknown_version_is_refused_and_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    let path = version_1(&folder);
    sql(&path).pragma_update(None, "user_version", 3).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    let Err(refusal) = Embedded::open(&path) else { panic!("it was opened") };
    assert!(refusal.to_string().contains("version 3; upgrade Backstop"), "{refusal}");
    assert!(std::fs::read(&path).unwrap() == bytes);
}
