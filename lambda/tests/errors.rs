//! What `?` keeps of real errors, and what the stock policy makes of it.

use std::io;
use std::time::Duration;

use anyhow::Context;
use aws_sdk_sqs::config::http::HttpResponse;
use aws_sdk_sqs::error::{ErrorMetadata, SdkError};
use aws_sdk_sqs::operation::send_message::SendMessageError;
use backstop_engine::{Failure, Stage};
use backstop_lambda::{Attribute, Class, Content, Function, HandlerError, Job, Json, SqsMessage, Trial};

fn sdk_error(code: &str, status: u16) -> SdkError<SendMessageError, HttpResponse> {
    let error = SendMessageError::generic(ErrorMetadata::builder().code(code).message("no").build());
    SdkError::service_error(error, HttpResponse::new(status.try_into().unwrap(), "".into()))
}

async fn fail(kind: String) -> Result<(), HandlerError> {
    match kind.as_str() {
        "refused" => Err(io::Error::from_raw_os_error(111))?,
        "wrapped" => Err(io::Error::from(io::ErrorKind::TimedOut)).context("reading the ledger").context("charging")?,
        "boxed" => Err(Box::<dyn std::error::Error + Send + Sync>::from("x".parse::<u8>().unwrap_err()))?,
        "json" => serde_json::from_str::<u8>("{").map(drop)?,
        "elapsed" => tokio::time::timeout(Duration::ZERO, std::future::pending()).await?,
        "throttle" => Err(sdk_error("ThrottlingException", 400))?,
        "sdk in anyhow" => Err(sdk_error("Surprise", 503)).context("sending")?,
        "validation" => Err(sdk_error("ValidationException", 400))?,
        "text" => Err("something odd")?,
        "status" => Err(HandlerError::new("Http", "no").status(429).retry_after(Duration::from_secs(90)))?,
        "stated" => Err(HandlerError::from(io::Error::from_raw_os_error(111)).class(Class::Permanent))?,
        _ => panic!("the secret is out"),
    }
    Ok(())
}

async fn judged(kind: &str) -> (Class, Failure) {
    let result = Trial::new(Function::new(fail)).send(kind).run().await.unwrap();
    let context = result.dead_letters[0].context.clone().unwrap();
    (context.class, context.error.unwrap())
}

#[tokio::test]
async fn ordinary_errors_keep_enough_to_be_classified() {
    use Class::{Permanent, Throttled, Transient, Unknown};
    let expected = [
        ("refused", Transient, Some("ECONNREFUSED"), None),
        ("wrapped", Transient, Some("TimedOut"), None),
        ("boxed", Unknown, None, None),
        ("json", Permanent, None, None),
        ("elapsed", Transient, None, None),
        ("throttle", Throttled, Some("ThrottlingException"), Some(400)),
        ("sdk in anyhow", Transient, Some("Surprise"), Some(503)),
        ("validation", Permanent, Some("ValidationException"), Some(400)),
        ("text", Unknown, None, None),
        ("status", Throttled, None, Some(429)),
        ("stated", Permanent, Some("ECONNREFUSED"), None),
    ];
    for (kind, class, code, status) in expected {
        let (found, failure) = judged(kind).await;
        assert_eq!((found, failure.code.as_deref(), failure.status), (class, code, status), "{kind}: {failure:?}");
    }
}

#[tokio::test]
async fn a_dead_letter_says_where_the_handler_failed() {
    let (_, failure) = judged("refused").await;
    assert!(failure.stack.contains("errors.rs:"), "{failure:?}");
    let (_, failure) = judged("wrapped").await;
    assert_eq!(
        (&*failure.error_type, &*failure.message, failure.causes.len()),
        ("std::io::error::Error", "charging", 2)
    );
    let (_, failure) = judged("panic").await;
    assert!(failure.stage == Stage::Crash && failure.stack.contains("errors.rs:"), "{failure:?}");
}

#[tokio::test]
async fn a_raw_handler_sees_the_first_id_and_the_producers_attributes_on_a_copy() {
    async fn handle((record, job): (SqsMessage, Job)) -> Result<(), HandlerError> {
        assert_eq!((record.body.as_deref(), record.message_id.as_deref()), (Some("hello"), Some(job.message.id())));
        assert_eq!(record.message_attributes.keys().collect::<Vec<_>>(), ["b"]);
        assert_eq!(**record.message_attributes["b"].binary_value.as_ref().unwrap(), [0, 1]);
        if job.attempt < 3 { Err(HandlerError::new("TimeoutError", "timed out")) } else { Ok(()) }
    }
    let content = Content { attributes: [("b".into(), Attribute::binary([0, 1]))].into(), ..Content::new("hello") };
    let result = Trial::new(Function::new(handle)).max_receives(1).send_content(content).run().await.unwrap();
    assert_ne!(result.handled[0].id(), result.handled[0].delivery.id);
    assert_eq!(result.decisions.len(), 3);
}

#[tokio::test]
async fn a_handler_may_return_anyhow_errors_directly() {
    async fn handle(Json(quantity): Json<i32>) -> anyhow::Result<()> {
        anyhow::ensure!(quantity > 0, "validation failed: quantity");
        Ok(())
    }
    let result = Trial::new(Function::new(handle)).send("1").send("0").run().await.unwrap();
    assert_eq!((result.handled.len(), result.dead_letters[0].body()), (1, "0"));
}
