//! The records that Lambda sends to a failure destination.

use backstop_driver::reported;
use backstop_engine::{Content, Failure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Maker, Undelivered, arn};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    request_context: RequestContext,
    #[serde(borrow)]
    request_payload: Option<&'a RawValue>,
    #[serde(default)]
    response_context: Value,
    #[serde(default)]
    response_payload: Value,
    #[serde(rename = "KinesisBatchInfo", alias = "DDBStreamBatchInfo", alias = "KafkaBatchInfo")]
    batch: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RequestContext {
    function_arn: String,
    /// Such as `RetriesExhausted` or `EventAgeExceeded`.
    condition: String,
    approximate_invoke_count: Option<u32>,
}

pub(super) fn read(content: &Content) -> Option<Undelivered> {
    let record: Record<'_> = serde_json::from_str(content.body.as_text()?).ok()?;
    let request = record.request_context;
    if request.condition == "Success" {
        return None;
    }
    let function = arn(&request.function_arn)?;
    // An event that was never run, and a stream's batch, have no error of the function's.
    let failure = reported::from_json(&record.response_payload).unwrap_or_else(|| {
        let response = &record.response_context;
        let status = response["statusCode"].as_u64().and_then(|status| status.try_into().ok());
        let kind = response["functionError"].as_str().unwrap_or_default();
        Failure { status: status.filter(|status| *status >= 400), ..Failure::new(request.condition, kind) }
    });
    Some(Undelivered {
        maker: if record.batch.is_some() { Maker::LambdaStream } else { Maker::LambdaDestination },
        // Without its version, so that a summary names the function.
        source: function.split(':').take(7).collect::<Vec<_>>().join(":"),
        target: Some(function),
        failure,
        attempts: request.approximate_invoke_count,
        payload: Content::new(record.request_payload.map_or("", RawValue::get)),
    })
}
