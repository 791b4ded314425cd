//! Arguments that look through the envelopes of SNS, EventBridge and S3, as policies do.

use backstop_engine::Job;
use backstop_policy::Message;
pub use backstop_policy::S3Object;
use serde::de::DeserializeOwned;

use crate::HandlerError;
use crate::input::{Input, text};

/// What the producer sent, parsed as JSON: the innermost SNS `Message` or EventBridge `detail`, or else the body.
///
/// ```
/// use backstop_lambda::{Function, HandlerError, Payload, Trial};
///
/// async fn handle(Payload(quantity): Payload<u32>) -> Result<(), HandlerError> {
///     assert_eq!(quantity, 3);
///     Ok(())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), backstop_lambda::Error> {
/// let trial = Trial::new(Function::new(handle)).send(r#"{"Type": "Notification", "Message": "3"}"#).send("3");
/// assert_eq!(trial.run().await?.handled.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload<T>(pub T);

impl<T: DeserializeOwned> Input for Payload<T> {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(Self(as_policies_see_it(job)?.payload()?))
    }
}

/// A [`Payload`] as text, which need not be JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PayloadText(pub String);

impl Input for PayloadText {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        Ok(Self(as_policies_see_it(job)?.layers().payload().to_owned()))
    }
}

/// The objects that an S3 event names, whether it came directly, through SNS or through EventBridge.
/// S3's test event names none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Objects(pub Vec<S3Object>);

impl Input for S3Objects {
    fn from_job(job: &Job) -> Result<Self, HandlerError> {
        let message = as_policies_see_it(job)?;
        let layers = message.layers();
        let objects = layers.s3_objects();
        if objects.is_empty() && !layers.is_s3_test_event() {
            return Err(HandlerError::new("NotAnS3Event", "the body names no S3 object"));
        }
        Ok(Self(objects))
    }
}

/// Only the body matters here.
fn as_policies_see_it(job: &Job) -> Result<Message, HandlerError> {
    let body = text(job)?.as_bytes().to_vec();
    Ok(Message { body, id: String::new(), source: String::new(), attributes: Vec::new(), group: None })
}
