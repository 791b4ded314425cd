//! Publishing and rolling back, in a folder.

use std::fs;
use std::path::PathBuf;

use backstop_host::{
    Change, Current, LivePolicy, Loader, Location, Origin, Policy, Release, ReleaseError, Releases, SecretKey,
};
use tempfile::TempDir;

use crate::components;
use crate::support::{ask, denied_aws, ledger};

type Changed = Result<Option<Release>, ReleaseError>;

struct Shelf(TempDir);

impl Shelf {
    /// With these versions published in turn.
    async fn with(versions: &[u32]) -> Self {
        let shelf = Self(TempDir::new().unwrap());
        for version in versions {
            shelf.publish(&ledger(*version, "permanent"), Change::default()).await.unwrap();
        }
        shelf
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.0.path().join(format!("orders.wasm{suffix}"))
    }

    async fn try_open(&self) -> Result<Releases, ReleaseError> {
        Releases::open(Location::File(self.path("")), denied_aws(), Loader::default()).await
    }

    async fn open(&self) -> Releases {
        self.try_open().await.unwrap()
    }

    async fn publish(&self, wasm: &[u8], change: Change) -> Changed {
        self.open().await.publish(wasm, &Policy::load(wasm).unwrap(), &change).await
    }

    async fn rollback(&self, to: Option<&str>) -> Changed {
        self.open().await.rollback(to, &Change::default()).await
    }

    fn live(&self) -> String {
        Policy::from_file(self.path("")).unwrap().info().version.clone()
    }
}

#[tokio::test]
async fn a_cold_start_on_a_corrupt_upload_takes_the_last_release() {
    let shelf = Shelf::with(&[1, 2]).await;
    fs::write(shelf.path(""), "not a policy").unwrap();
    let policy = LivePolicy::with_location(shelf.path("").to_str(), denied_aws()).unwrap();
    assert!(policy.check().await.is_err());
    assert!(ask(&policy).await.policy.starts_with("orders@2#"));
}

#[tokio::test]
async fn each_rollback_goes_further_back() {
    let shelf = Shelf::with(&[1, 2, 3]).await;
    for expected in ["2", "1"] {
        shelf.rollback(None).await.unwrap();
        assert_eq!(shelf.live(), expected);
    }
    assert_eq!(shelf.rollback(None).await, Err(ReleaseError::NothingEarlier));

    shelf.publish(&ledger(4, "permanent"), Change::default()).await.unwrap();
    shelf.rollback(None).await.unwrap();
    assert_eq!(shelf.live(), "1", "what was live before 4, not the 3 that was rolled back");
}

#[tokio::test]
async fn a_release_is_found_by_number_version_or_hash() {
    let shelf = Shelf::with(&[1, 2, 3]).await;
    let policy = |version| Policy::load(&ledger(version, "permanent")).unwrap();
    let (version, hash) = (policy(2).version(), policy(3).hash().to_uppercase());
    for (wanted, expected) in [("1", "1"), (&version, "2"), (&hash[..8], "3")] {
        shelf.rollback(Some(wanted)).await.unwrap();
        assert_eq!(shelf.live(), expected);
    }
    assert_eq!(shelf.rollback(Some("3")).await, Ok(None));
    assert_eq!(shelf.rollback(Some("99")).await, Err(ReleaseError::NoSuchRelease("99".into())));
}

#[tokio::test]
async fn of_two_who_publish_at_once_the_second_is_refused() {
    for earlier in [&[][..], &[1]] {
        let shelf = Shelf::with(earlier).await;
        let (slower, wasm) = (shelf.open().await, ledger(3, "permanent"));
        shelf.publish(&ledger(2, "permanent"), Change::default()).await.unwrap();
        let refused = slower.publish(&wasm, &Policy::load(&wasm).unwrap(), &Change::default()).await;
        assert!(matches!(refused, Err(ReleaseError::Conflict(_))));
        assert_eq!((shelf.live(), shelf.open().await.history().len()), ("2".into(), earlier.len() + 1));
    }
}

#[tokio::test]
async fn a_change_can_insist_on_what_it_replaces() {
    let shelf = Shelf::with(&[1, 2]).await;
    let replacing = |version| {
        let replaces = Some(Policy::load(&ledger(version, "permanent")).unwrap().hash().into());
        Change { replaces, ..Change::default() }
    };
    let next = ledger(3, "permanent");
    assert!(matches!(shelf.publish(&next, replacing(1)).await, Err(ReleaseError::Superseded { .. })));
    assert_eq!(shelf.publish(&next, replacing(2)).await.unwrap().unwrap().number, 3);
}

#[tokio::test]
async fn a_policy_that_was_copied_in_is_kept_so_that_it_can_be_restored() {
    let shelf = Shelf::with(&[]).await;
    fs::write(shelf.path(""), ledger(1, "permanent")).unwrap();
    assert!(matches!(shelf.open().await.current(), Current::Unrecorded(version) if version.starts_with("orders@1#")));
    shelf.publish(&ledger(2, "permanent"), Change::default()).await.unwrap();
    shelf.rollback(None).await.unwrap();
    assert_eq!(shelf.live(), "1");
    let origins: Vec<_> = shelf.open().await.history().iter().map(|release| release.origin).collect();
    assert_eq!(origins, [Origin::Found, Origin::Published, Origin::Restores(1)]);
}

#[tokio::test]
async fn a_mistaken_location_keeps_its_file() {
    let shelf = Shelf::with(&[]).await;
    fs::write(shelf.path(""), "the only copy of something").unwrap();
    assert!(matches!(shelf.publish(&ledger(1, "permanent"), Change::default()).await, Err(ReleaseError::Occupied(_))));
    assert_eq!(fs::read(shelf.path("")).unwrap(), b"the only copy of something");
}

#[tokio::test]
async fn a_corrupt_upload_is_seen_and_mended() {
    let shelf = Shelf::with(&[1]).await;
    fs::write(shelf.path(""), "oops").unwrap();
    assert!(matches!(shelf.open().await.current(), Current::Broken(_)));
    shelf.rollback(None).await.unwrap();
    assert_eq!((shelf.live(), shelf.open().await.current()), ("1".into(), &Current::Recorded));
}

#[tokio::test]
async fn what_consumers_would_refuse_is_not_made_live() {
    let shelf = Shelf::with(&[1]).await;
    let trapping = shelf.publish(&components::with_classify(components::TRAP), Change::default()).await;
    assert!(trapping.unwrap_err().to_string().contains("on a trial"));

    let signed = SecretKey::generate().unwrap().sign(&ledger(2, "permanent")).unwrap();
    shelf.publish(&signed, Change::default()).await.unwrap();
    let unsigned = ledger(3, "permanent");
    assert!(matches!(shelf.publish(&unsigned, Change::default()).await, Err(ReleaseError::SignerChanged(_))));
    assert!(matches!(shelf.rollback(None).await, Err(ReleaseError::SignerChanged(_))));
    shelf.publish(&unsigned, Change { change_signer: true, ..Change::default() }).await.unwrap();

    let first = &shelf.open().await.history()[0].file.clone();
    fs::write(shelf.path(&format!(".versions/{first}.wasm")), &signed).unwrap();
    assert!(matches!(shelf.rollback(Some("1")).await, Err(ReleaseError::Damaged(..))));
    assert_eq!(shelf.live(), "3");
}

#[tokio::test]
async fn a_version_1_history_is_read_and_a_damaged_or_later_one_is_not_overwritten() {
    const HISTORY: &str = r#"{"v": 1, "releases": [
      {"number": 1, "policy": "orders@1#0123456789ab", "origin": "published", "by": "ci", "at": "2027-01-02T03:04:05.000Z",
       "file": "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "note": "first"},
      {"number": 2, "policy": "orders@1#0123456789ab", "origin": {"restores": 1}, "by": "ci", "at": "2027-01-02T04:00:00.000Z",
       "file": "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}]}"#;
    let shelf = Shelf::with(&[]).await;
    fs::write(shelf.path(".history.json"), HISTORY).unwrap();
    let releases = shelf.open().await;
    let [first, second] = releases.history() else { panic!("two releases") };
    assert_eq!((&*first.by, &*first.note, second.origin), ("ci", "first", Origin::Restores(1)));

    for (sound, damaged) in [(r#""v": 1"#, r#""v": 2"#), (r#""restores": 1"#, r#""restores": 2"#), ("cdef\"", "/../\"")]
    {
        fs::write(shelf.path(".history.json"), HISTORY.replace(sound, damaged)).unwrap();
        assert!(matches!(shelf.try_open().await, Err(ReleaseError::Damaged(..))), "{damaged}");
    }
}
