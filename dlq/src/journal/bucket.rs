//! The objects under one prefix in S3. Every write is conditional, and nothing is ever deleted.
//!
//! The SDK's futures are boxed, because they are large enough to overflow the stack of a caller.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use backstop_aws::{Aws, S3, aws_error};
use backstop_driver::{Error as ServiceError, within};
use futures_util::FutureExt;
use tokio::sync::OnceCell;

use super::names;
use crate::queue::CALL_LIMIT;
use crate::{Error, Result};

const MOST_TRIES: u32 = 4;
const PAUSE_AFTER_CONFLICT: Duration = Duration::from_millis(100);

pub(super) struct Bucket {
    aws: Aws,
    s3: OnceCell<S3>,
    name: String,
    /// Empty, or it ends with a slash.
    prefix: String,
}

pub(super) struct Object {
    pub(super) bytes: Vec<u8>,
    pub(super) tag: String,
}

impl Bucket {
    /// None unless `url` is `s3://BUCKET` or `s3://BUCKET/PREFIX`.
    pub(super) fn parse(url: &str, aws: &Aws) -> Option<Self> {
        let (_, rest) = url.trim().split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))?;
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = prefix.split('/').filter(|folder| !folder.is_empty()).map(|folder| format!("{folder}/")).collect();
        (!name.is_empty()).then(|| Self { aws: aws.clone(), s3: OnceCell::new(), name: name.into(), prefix })
    }

    pub(super) fn aws(&self) -> &Aws {
        &self.aws
    }

    pub(super) fn url(&self, name: &str) -> String {
        S3::url(&self.name, &self.key(name))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    async fn s3(&self) -> &S3 {
        self.s3.get_or_init(|| S3::new(&self.aws)).await
    }

    /// The runs whose ids begin with `start`, each with the number of its last part.
    pub(super) async fn runs(&self, start: &str) -> Result<BTreeMap<String, u32>> {
        let (mut runs, mut token) = (BTreeMap::new(), None);
        loop {
            let request = |client: &Client| {
                let list = client.list_objects_v2().bucket(&self.name).prefix(self.key(start)).delimiter("/");
                list.set_continuation_token(token.clone()).send()
            };
            let page = self.s3().await.send(&self.name, request).boxed().await;
            let page = page.map_err(|error| aws_error("s3:ListBucket", &self.url(""), &error))?;
            let objects = page.contents().iter().filter_map(|object| object.key()?.strip_prefix(&self.prefix));
            for (run, number) in objects.filter_map(names::parse_part) {
                let last = runs.entry(run.to_owned()).or_default();
                *last = number.max(*last);
            }
            token = page.next_continuation_token;
            if token.is_none() {
                return Ok(runs);
            }
        }
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<Object>> {
        let url = self.url(name);
        let request = |client: &Client| client.get_object().bucket(&self.name).key(self.key(name)).send();
        let download = async {
            let reply = match self.s3().await.send(&self.name, request).await {
                Ok(reply) => reply,
                Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
                // Without s3:ListBucket, a missing key looks like a refusal.
                Err(error) => return Err(aws_error("s3:GetObject and s3:ListBucket", &url, &error)),
            };
            let broke_off = |error| ServiceError::Unavailable(format!("the download of {url} broke off: {error}"));
            let bytes = reply.body.collect().await.map_err(broke_off)?.to_vec();
            Ok(Some(Object { bytes, tag: reply.e_tag.unwrap_or_default() }))
        };
        Ok(within(CALL_LIMIT, &url, download.boxed()).await?)
    }

    /// Writes an object that had the tag `expected`, or was not there. Gives its new tag, or None if someone
    /// else has written it since.
    ///
    /// A write whose answer was lost changes the tag too, so `is_ours` is asked about what is found instead.
    pub(super) async fn replace(
        &self,
        name: &str,
        bytes: &[u8],
        expected: Option<&str>,
        is_ours: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<String>> {
        let (key, mut expected) = (self.key(name), expected.map(String::from));
        for _ in 0..MOST_TRIES {
            if let Some(tag) = self.s3().await.put_if(&self.name, &key, bytes, expected.as_deref()).boxed().await? {
                return Ok(Some(tag));
            }
            match self.get(name).await? {
                Some(found) if found.bytes == bytes => return Ok(Some(found.tag)),
                Some(found) if is_ours(&found.bytes) => expected = Some(found.tag),
                // S3 may refuse both of two writes that overlap.
                found if found.as_ref().map(|found| &found.tag) == expected.as_ref() => {
                    tokio::time::sleep(PAUSE_AFTER_CONFLICT.mul_f64(1.0 + fastrand::f64())).await;
                }
                _ => return Ok(None),
            }
        }
        Err(Error::Busy(format!("writes to {} keep meeting others; try again", self.url(name))))
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url(""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_prefix_is_the_same_place() {
        let place = |url| Bucket::parse(url, &Aws::default()).map(|bucket| bucket.url("x"));
        for url in ["s3://acme/ops/journals", "S3://acme/ops/journals/", " s3://acme//ops/journals//\r"] {
            assert_eq!(place(url).as_deref(), Some("s3://acme/ops/journals/x"));
        }
        assert_eq!(place("s3://acme").as_deref(), Some("s3://acme/x"));
        assert_eq!([place("s3://"), place("s3:///journals"), place("gs://acme/journals")], [None, None, None]);
    }
}
