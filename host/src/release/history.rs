//! The record of what was published at one location. This is a stored format.

use backstop_engine::Timestamp;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// How a version came to be live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// It was published.
    Published,
    /// A rollback brought back the release with this number.
    Restores(usize),
    /// Something else put it there, and the next publish or rollback recorded it.
    Found,
}

/// One change of the live policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    /// Its place in the history, from 1.
    pub number: usize,
    /// The policy's version.
    pub policy: String,
    /// The SHA-256 of the whole file, which names its archived copy.
    pub file: String,
    /// The public key that signed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
    /// How it came to be live.
    pub origin: Origin,
    /// Who made the change, in their own words. Empty if it was found.
    pub by: String,
    /// When it was made, or found.
    pub at: Timestamp,
    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    v: u32,
    releases: R,
}

pub(super) fn encode(releases: &[Release]) -> Vec<u8> {
    serde_json::to_vec_pretty(&Stored { v: VERSION, releases }).expect("releases are plain data")
}

pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Release>, String> {
    let stored: Stored<serde_json::Value> = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
    if stored.v != VERSION {
        return Err(format!("it has format {}, and this release of Backstop reads {VERSION}", stored.v));
    }
    let releases: Vec<Release> = serde_json::from_value(stored.releases).map_err(|error| error.to_string())?;
    // The hash becomes part of a path, and rollbacks are followed backwards.
    let sound = |(release, number): &(&Release, usize)| {
        release.number == *number
            && hex::decode(&release.file).is_ok_and(|hash| hash.len() == 32)
            && !matches!(release.origin, Origin::Restores(earlier) if !(1..*number).contains(&earlier))
    };
    match releases.iter().zip(1..).find(|entry| !sound(entry)) {
        Some((_, number)) => Err(format!("entry {number} is damaged")),
        None => Ok(releases),
    }
}

/// The release that the last one replaced. Repeated rollbacks walk back; they do not undo each other.
pub(super) fn before_last(releases: &[Release]) -> Option<&Release> {
    let last = releases.last()?;
    let mut first_live = last;
    while let Origin::Restores(number) = first_live.origin {
        first_live = releases.get(number - 1)?;
    }
    releases[..first_live.number - 1].iter().rfind(|release| release.file != last.file)
}

/// Whether `wanted` is the version, or the start of the hash in it.
pub(super) fn is_named(version: &str, wanted: &str) -> bool {
    const SHORTEST_HASH: usize = 6;
    let hash = version.rsplit('#').next().unwrap_or_default();
    let digits = wanted.trim_start_matches('#').to_lowercase();
    version == wanted || (digits.len() >= SHORTEST_HASH && (hash.starts_with(&digits) || digits.starts_with(hash)))
}
