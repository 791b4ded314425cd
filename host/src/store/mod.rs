//! Where policies are kept: a file or an S3 object, read and written conditionally.

mod disk;
mod s3;

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use backstop_aws::{Aws, S3};
use tokio::sync::OnceCell;

pub use disk::read_file;

use crate::LoadError;

/// A path or an `s3://` URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// A file.
    File(PathBuf),
    /// An S3 object.
    S3 {
        /// Its bucket.
        bucket: String,
        /// Its key, as written: nothing in it is percent-decoded.
        key: String,
    },
}

impl Location {
    /// Reads what is there, up to the size limit of a policy.
    pub async fn read(&self, aws: &Aws) -> Result<Vec<u8>, LoadError> {
        Ok(Store::new(aws.clone()).get(self).await?.bytes)
    }

    /// The location whose name is this one's followed by `suffix`.
    pub(crate) fn suffixed(&self, suffix: &str) -> Self {
        let mut location = self.clone();
        match &mut location {
            Self::File(path) => path.as_mut_os_string().push(suffix),
            Self::S3 { key, .. } => key.push_str(suffix),
        }
        location
    }
}

impl FromStr for Location {
    type Err = LoadError;

    fn from_str(text: &str) -> Result<Self, LoadError> {
        let text = text.trim();
        let in_s3 = |(scheme, rest): (&str, &str)| {
            let (bucket, key) = rest.split_once('/').filter(|_| scheme.eq_ignore_ascii_case("s3"))?;
            let names_an_object = !bucket.is_empty() && !key.is_empty() && !key.ends_with('/');
            names_an_object.then(|| Self::S3 { bucket: bucket.into(), key: key.into() })
        };
        let location = match text.split_once("://") {
            Some(url) => in_s3(url),
            // A consumer would take `stock` for the stock policy, not for a file.
            None => (!text.is_empty() && !text.eq_ignore_ascii_case("stock")).then(|| Self::File(text.into())),
        };
        location.ok_or_else(|| LoadError::BadLocation(text.into()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

/// What a location held when it was read.
pub(crate) struct Object {
    pub(crate) bytes: Vec<u8>,
    /// Changes whenever the bytes do.
    pub(crate) tag: String,
}

/// What must be at a location for a write to go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expected<'a> {
    Nothing,
    Tag(&'a str),
}

impl<'a> From<&'a Option<String>> for Expected<'a> {
    fn from(tag: &'a Option<String>) -> Self {
        tag.as_deref().map_or(Self::Nothing, Self::Tag)
    }
}

/// Reads and writes locations. It makes an S3 client only if one of them needs it.
pub(crate) struct Store {
    aws: Aws,
    clients: OnceCell<S3>,
}

impl Store {
    pub(crate) fn new(aws: Aws) -> Self {
        Self { aws, clients: OnceCell::new() }
    }

    pub(crate) async fn get(&self, location: &Location) -> Result<Object, LoadError> {
        let unasked = || backstop_driver::Error::Unavailable(format!("{location} was reported unchanged, unasked"));
        Ok(self.get_if_changed(location, None).await?.ok_or_else(unasked)?)
    }

    /// None if the object still has the tag `known`.
    pub(crate) async fn get_if_changed(
        &self,
        location: &Location,
        known: Option<&str>,
    ) -> Result<Option<Object>, LoadError> {
        match location {
            Location::File(path) => Ok(Some(disk::get(path)?).filter(|object| Some(&*object.tag) != known)),
            Location::S3 { bucket, key } => s3::get(self.clients().await, bucket, key, known).await,
        }
    }

    /// The tag of what is there, whatever its size. None if nothing is.
    pub(crate) async fn tag(&self, location: &Location) -> backstop_driver::Result<Option<String>> {
        match location {
            Location::File(path) => disk::tag(path),
            Location::S3 { bucket, key } => s3::tag(self.clients().await, bucket, key).await,
        }
    }

    /// Writes all of `bytes` or nothing. False if the location did not hold what was expected.
    pub(crate) async fn put(
        &self,
        location: &Location,
        bytes: &[u8],
        expected: Expected<'_>,
    ) -> backstop_driver::Result<bool> {
        match location {
            Location::File(path) => disk::put(path, bytes, expected),
            Location::S3 { bucket, key } => s3::put(self.clients().await, bucket, key, bytes, expected).await,
        }
    }

    async fn clients(&self) -> &S3 {
        self.clients.get_or_init(|| S3::new(&self.aws)).await
    }
}
