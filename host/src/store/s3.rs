//! Policies in S3.

use aws_sdk_s3::Client;
use backstop_aws::{S3, aws_error};
use backstop_driver::{Error, Result};

use super::{Expected, Object};
use crate::{LoadError, MAX_FILE_BYTES};

pub(super) async fn get(s3: &S3, bucket: &str, key: &str, known: Option<&str>) -> Result<Option<Object>, LoadError> {
    let request =
        |client: &Client| client.get_object().bucket(bucket).key(key).set_if_none_match(known.map(Into::into)).send();
    let mut reply = match s3.send(bucket, request).await {
        Ok(reply) => reply,
        Err(error) if S3::status(&error) == Some(304) => return Ok(None),
        Err(error) => return Err(aws_error("s3:GetObject", &S3::url(bucket, key), &error).into()),
    };
    let announced = usize::try_from(reply.content_length.unwrap_or(0)).unwrap_or(0);
    if announced > MAX_FILE_BYTES {
        return Err(LoadError::TooLarge);
    }
    let broke_off = |error| Error::Unavailable(format!("the download of {} broke off: {error}", S3::url(bucket, key)));
    let mut bytes = Vec::with_capacity(announced);
    while let Some(chunk) = reply.body.try_next().await.map_err(broke_off)? {
        if bytes.len() + chunk.len() > MAX_FILE_BYTES {
            return Err(LoadError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(Object { bytes, tag: reply.e_tag.unwrap_or_default() }))
}

pub(super) async fn tag(s3: &S3, bucket: &str, key: &str) -> Result<Option<String>> {
    match s3.send(bucket, |client| client.head_object().bucket(bucket).key(key).send()).await {
        Ok(reply) => Ok(reply.e_tag),
        Err(error) if S3::status(&error) == Some(404) => Ok(None),
        // Without s3:ListBucket, a missing key looks like a refusal.
        Err(error) => Err(aws_error("s3:GetObject and s3:ListBucket", &S3::url(bucket, key), &error)),
    }
}

pub(super) async fn put(s3: &S3, bucket: &str, key: &str, bytes: &[u8], expected: Expected<'_>) -> Result<bool> {
    let tag = if let Expected::Tag(tag) = expected { Some(tag) } else { None };
    Ok(s3.put_if(bucket, key, bytes, tag).await?.is_some())
}
