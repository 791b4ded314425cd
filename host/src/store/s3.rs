//! Policies in S3.

use aws_sdk_s3::Client;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::SdkError;
use backstop_queue::{Aws, Error, Result};

use super::{Expected, Object};
use crate::{LoadError, MAX_FILE_BYTES};

pub(super) async fn client(aws: &Aws) -> Client {
    let config = aws.config().await;
    // Emulators have no DNS name for each bucket.
    let own_endpoint = config.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
    Client::from_conf(aws_sdk_s3::config::Builder::from(config).force_path_style(own_endpoint).build())
}

pub(super) async fn get(
    client: &Client,
    bucket: &str,
    key: &str,
    known: Option<&str>,
) -> Result<Option<Object>, LoadError> {
    let request = client.get_object().bucket(bucket).key(key).set_if_none_match(known.map(Into::into));
    let mut reply = match request.send().await {
        Ok(reply) => reply,
        Err(error) if status(&error) == Some(304) => return Ok(None),
        Err(error) => return Err(Error::from_aws("s3:GetObject", &url(bucket, key), &error).into()),
    };
    let announced = usize::try_from(reply.content_length.unwrap_or(0)).unwrap_or(0);
    if announced > MAX_FILE_BYTES {
        return Err(LoadError::TooLarge);
    }
    let broke_off = |error| Error::Unavailable(format!("the download of {} broke off: {error}", url(bucket, key)));
    let mut bytes = Vec::with_capacity(announced);
    while let Some(chunk) = reply.body.try_next().await.map_err(broke_off)? {
        if bytes.len() + chunk.len() > MAX_FILE_BYTES {
            return Err(LoadError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(Object { bytes, tag: reply.e_tag.unwrap_or_default() }))
}

pub(super) async fn tag(client: &Client, bucket: &str, key: &str) -> Result<Option<String>> {
    match client.head_object().bucket(bucket).key(key).send().await {
        Ok(reply) => Ok(reply.e_tag),
        Err(error) if status(&error) == Some(404) => Ok(None),
        // Without s3:ListBucket, a missing key looks like a refusal.
        Err(error) => Err(Error::from_aws("s3:GetObject and s3:ListBucket", &url(bucket, key), &error)),
    }
}

pub(super) async fn put(
    client: &Client,
    bucket: &str,
    key: &str,
    bytes: &[u8],
    expected: Expected<'_>,
) -> Result<bool> {
    let request = client.put_object().bucket(bucket).key(key).body(bytes.to_vec().into());
    let request = match expected {
        Expected::Nothing => request.if_none_match("*"),
        Expected::Tag(tag) => request.if_match(tag),
    };
    match request.send().await {
        Ok(_) => Ok(true),
        // 409 is a race with another conditional write.
        Err(error) if matches!(status(&error), Some(409 | 412)) => Ok(false),
        Err(error) => Err(Error::from_aws("s3:PutObject", &url(bucket, key), &error)),
    }
}

fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

fn url(bucket: &str, key: &str) -> String {
    format!("s3://{bucket}/{key}")
}
