//! Publishing and rolling back. Beside a policy at `KEY` lie `KEY.history.json` and `KEY.versions/HASH.wasm`.
//!
//! The conditional write of `KEY` is the one step that decides. The archive comes before it, so that
//! whatever is live can be restored; the history comes after, and the next change mends a gap in it.

mod error;
mod history;

use backstop_aws::Aws;
use backstop_engine::Timestamp;
use sha2::{Digest, Sha256};

pub use error::ReleaseError;
pub use history::{Origin, Release};

use crate::store::{Expected, Store};
use crate::{LoadError, Loader, Location, Policy, PublicKey};

const HISTORY_WRITES: usize = 5;

/// Who makes a change, and on what terms.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Who.
    pub by: String,
    /// When.
    pub at: Timestamp,
    /// Why.
    pub note: String,
    /// The version or hash that must be live, if any.
    pub replaces: Option<String>,
    /// Whether the new policy may lack the signature that the live one has.
    pub change_signer: bool,
}

/// What a location holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Current {
    /// Nothing.
    Missing,
    /// The last release in the history.
    Recorded,
    /// A sound policy, of this version, that was not put there by a publish.
    Unrecorded(String),
    /// Something that consumers refuse.
    Broken(LoadError),
}

/// A location and its history, as they were when it was opened. A change fails if the location has changed since.
pub struct Releases {
    store: Store,
    location: Location,
    loader: Loader,
    tag: Option<String>,
    current: Current,
    recorded: Vec<Release>,
    /// The entry and the file of an unrecorded policy.
    found: Option<(Release, Vec<u8>)>,
}

impl Releases {
    /// Reads what is live at `location`, and how it came to be. This blocks if it must compile an unrecorded policy.
    pub async fn open(location: Location, aws: Aws, loader: Loader) -> Result<Self, ReleaseError> {
        let store = Store::new(aws);
        let tag = store.tag(&location).await?;
        let mut releases =
            Self { store, location, loader, tag, current: Current::Missing, recorded: Vec::new(), found: None };
        releases.recorded = releases.read_history().await?.0;
        if releases.tag.is_some() {
            releases.current = releases.read_current().await?;
        }
        Ok(releases)
    }

    /// Every release, oldest first.
    pub fn history(&self) -> &[Release] {
        &self.recorded
    }

    /// What the location holds.
    pub fn current(&self) -> &Current {
        &self.current
    }

    /// Makes `wasm`, of which `policy` is the loaded form, live. None if it is live already.
    pub async fn publish(self, wasm: &[u8], policy: &Policy, change: &Change) -> Result<Option<Release>, ReleaseError> {
        policy.try_out()?;
        self.replace(wasm, entry(wasm, policy, Origin::Published, change)?, change).await
    }

    /// Brings back the release with the number, version or hash `to`; by default, the one before the
    /// last good one. None if that is live already.
    pub async fn rollback(self, to: Option<&str>, change: &Change) -> Result<Option<Release>, ReleaseError> {
        let target = match (to.map(str::trim), &self.current) {
            (Some(wanted), _) => {
                let named = |r: &&Release| wanted.parse() == Ok(r.number) || history::is_named(&r.policy, wanted);
                self.recorded.iter().rfind(named).ok_or_else(|| ReleaseError::NoSuchRelease(wanted.into()))?
            }
            (None, current) => match current {
                Current::Recorded => history::before_last(&self.recorded),
                Current::Unrecorded(_) => self.recorded.last(),
                Current::Missing | Current::Broken(_) => history::before_last(&self.recorded).or(self.recorded.last()),
            }
            .ok_or(ReleaseError::NothingEarlier)?,
        };
        let archived = archive_of(&self.location, &target.file);
        let wasm = self.store.get(&archived).await?.bytes;
        if file_hash(&wasm) != target.file {
            return Err(ReleaseError::Damaged(archived, "it is not the file that was published".into()));
        }
        // It was tried when it was published. Compiling it again would only hold up an incident.
        let Change { by, at, note, .. } = change.clone();
        let release = Release { origin: Origin::Restores(target.number), by, at, note, ..target.clone() };
        self.replace(&wasm, release, change).await
    }

    async fn replace(self, wasm: &[u8], release: Release, change: &Change) -> Result<Option<Release>, ReleaseError> {
        let last_good = self.found.as_ref().map(|(found, _)| found).or(self.recorded.last());
        if self.current == Current::Recorded && last_good.is_some_and(|live| live.file == release.file) {
            return Ok(None);
        }
        if matches!(self.current, Current::Broken(_)) && self.recorded.is_empty() {
            return Err(ReleaseError::Occupied(self.location));
        }
        check_terms(last_good, &release, change)?;

        let mut entries = Vec::new();
        if let Some((found, bytes)) = self.found.as_ref().filter(|(found, _)| found.file != release.file) {
            self.archive(&found.file, bytes).await?;
            entries.push(Release { at: change.at, ..found.clone() });
        }
        self.archive(&release.file, wasm).await?;
        entries.push(release);

        let written = self.store.put(&self.location, wasm, Expected::from(&self.tag)).await?;
        // A write whose answer was lost is repeated, and then conflicts with itself.
        if !written && !self.store.get(&self.location).await.is_ok_and(|live| live.bytes == wasm) {
            return Err(ReleaseError::Conflict(self.location));
        }
        self.record(&entries).await.map_err(|error| ReleaseError::NotRecorded(error.to_string()))
    }

    async fn read_current(&mut self) -> Result<Current, ReleaseError> {
        let wasm = match self.store.get(&self.location).await {
            Ok(object) => object.bytes,
            Err(LoadError::TooLarge) => return Ok(Current::Broken(LoadError::TooLarge)),
            Err(error) => return Err(error.into()),
        };
        if self.recorded.last().is_some_and(|last| last.file == file_hash(&wasm)) {
            return Ok(Current::Recorded);
        }
        let found = self.loader.load(&wasm).and_then(|policy| {
            policy.try_out()?;
            entry(&wasm, &policy, Origin::Found, &Change::default())
        });
        Ok(found.map_or_else(Current::Broken, |found| {
            Current::Unrecorded(self.found.insert((found, wasm)).0.policy.clone())
        }))
    }

    async fn read_history(&self) -> Result<(Vec<Release>, Option<String>), ReleaseError> {
        let location = history_of(&self.location);
        match self.store.get(&location).await {
            Ok(object) => match history::decode(&object.bytes) {
                Ok(releases) => Ok((releases, Some(object.tag))),
                Err(why) => Err(ReleaseError::Damaged(location, why)),
            },
            Err(LoadError::Store(backstop_driver::Error::NotFound(_))) => Ok((Vec::new(), None)),
            Err(error) => Err(error.into()),
        }
    }

    /// Appends `entries` to the history as it now stands, and gives the last with its number.
    async fn record(&self, entries: &[Release]) -> Result<Option<Release>, ReleaseError> {
        for _ in 0..HISTORY_WRITES {
            let (mut releases, tag) = self.read_history().await?;
            let numbered = entries.iter().cloned().zip(releases.len() + 1..);
            releases.extend(numbered.map(|(entry, number)| Release { number, ..entry }));
            if self.store.put(&history_of(&self.location), &history::encode(&releases), Expected::from(&tag)).await? {
                return Ok(releases.pop());
            }
        }
        Err(ReleaseError::Conflict(history_of(&self.location)))
    }

    /// A copy that is there already has the same hash, so a refused write is as good as a done one.
    async fn archive(&self, file: &str, wasm: &[u8]) -> backstop_driver::Result<bool> {
        self.store.put(&archive_of(&self.location, file), wasm, Expected::Nothing).await
    }
}

/// The file that was last published at `location`, if there is one and it can be read.
pub(crate) async fn last_published(store: &Store, location: &Location) -> Option<Vec<u8>> {
    let releases = history::decode(&store.get(&history_of(location)).await.ok()?.bytes).ok()?;
    Some(store.get(&archive_of(location, &releases.last()?.file)).await.ok()?.bytes)
}

fn archive_of(location: &Location, file: &str) -> Location {
    location.suffixed(&format!(".versions/{file}.wasm"))
}

fn history_of(location: &Location) -> Location {
    location.suffixed(".history.json")
}

fn check_terms(live: Option<&Release>, release: &Release, change: &Change) -> Result<(), ReleaseError> {
    if let Some(expected) = &change.replaces
        && !live.is_some_and(|live| history::is_named(&live.policy, expected.trim()))
    {
        let live = live.map_or("nothing".into(), |live| live.policy.clone());
        return Err(ReleaseError::Superseded { expected: expected.clone(), live });
    }
    match live.and_then(|live| live.signer.as_ref()) {
        Some(signer) if release.signer.as_ref() != Some(signer) && !change.change_signer => {
            Err(ReleaseError::SignerChanged(signer.clone()))
        }
        _ => Ok(()),
    }
}

fn entry(wasm: &[u8], policy: &Policy, origin: Origin, change: &Change) -> Result<Release, LoadError> {
    let signer = match PublicKey::signer_of(wasm) {
        Err(LoadError::Unsigned) => None,
        signer => Some(signer?.to_string()),
    };
    let Change { by, at, note, .. } = change.clone();
    Ok(Release { number: 0, policy: policy.version().to_string(), file: file_hash(wasm), signer, origin, by, at, note })
}

fn file_hash(wasm: &[u8]) -> String {
    hex::encode(Sha256::digest(wasm))
}
