//! Policies in S3.

use backstop_aws::aws_error;
use std::collections::HashMap;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::Region;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::SdkError;
use backstop_aws::Aws;
use backstop_driver::{Error, Result};
use parking_lot::Mutex;

use super::{Expected, Object};
use crate::{LoadError, MAX_FILE_BYTES};

/// A client for each bucket's own region. The SDK does not follow S3's redirects.
pub(super) struct Clients {
    home: Client,
    elsewhere: Mutex<HashMap<String, Client>>,
}

impl Clients {
    pub(super) async fn new(aws: &Aws) -> Self {
        let config = aws.config().await;
        // Emulators have no DNS name for each bucket.
        let own_endpoint = config.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
        let home = Client::from_conf(aws_sdk_s3::config::Builder::from(config).force_path_style(own_endpoint).build());
        Self { home, elsewhere: Mutex::default() }
    }

    /// Makes a request, and makes it again if the answer is that the bucket is in another region.
    async fn send<T, E, F>(&self, bucket: &str, request: impl Fn(&Client) -> F) -> Result<T, SdkError<E, HttpResponse>>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    {
        let client = self.elsewhere.lock().get(bucket).unwrap_or(&self.home).clone();
        let answer = request(&client).await;
        let named = answer.as_ref().err().and_then(bucket_region);
        let Some(region) = named.filter(|region| Some(region) != client.config().region()) else { return answer };
        let client = Client::from_conf(client.config().to_builder().region(region).build());
        self.elsewhere.lock().insert(bucket.into(), client.clone());
        request(&client).await
    }
}

fn bucket_region<E>(error: &SdkError<E, HttpResponse>) -> Option<Region> {
    Some(Region::new(error.raw_response()?.headers().get("x-amz-bucket-region")?.to_owned()))
}

pub(super) async fn get(
    clients: &Clients,
    bucket: &str,
    key: &str,
    known: Option<&str>,
) -> Result<Option<Object>, LoadError> {
    let request =
        |client: &Client| client.get_object().bucket(bucket).key(key).set_if_none_match(known.map(Into::into)).send();
    let mut reply = match clients.send(bucket, request).await {
        Ok(reply) => reply,
        Err(error) if status(&error) == Some(304) => return Ok(None),
        Err(error) => return Err(aws_error("s3:GetObject", &url(bucket, key), &error).into()),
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

pub(super) async fn tag(clients: &Clients, bucket: &str, key: &str) -> Result<Option<String>> {
    match clients.send(bucket, |client| client.head_object().bucket(bucket).key(key).send()).await {
        Ok(reply) => Ok(reply.e_tag),
        Err(error) if status(&error) == Some(404) => Ok(None),
        // Without s3:ListBucket, a missing key looks like a refusal.
        Err(error) => Err(aws_error("s3:GetObject and s3:ListBucket", &url(bucket, key), &error)),
    }
}

pub(super) async fn put(
    clients: &Clients,
    bucket: &str,
    key: &str,
    bytes: &[u8],
    expected: Expected<'_>,
) -> Result<bool> {
    let request = |client: &Client| {
        let put = client.put_object().bucket(bucket).key(key).body(bytes.to_vec().into());
        match expected {
            Expected::Nothing => put.if_none_match("*").send(),
            Expected::Tag(tag) => put.if_match(tag).send(),
        }
    };
    match clients.send(bucket, request).await {
        Ok(_) => Ok(true),
        // 409 is a race with another conditional write.
        Err(error) if matches!(status(&error), Some(409 | 412)) => Ok(false),
        Err(error) => Err(aws_error("s3:PutObject", &url(bucket, key), &error)),
    }
}

fn status<E>(error: &SdkError<E, HttpResponse>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}

fn url(bucket: &str, key: &str) -> String {
    format!("s3://{bucket}/{key}")
}
