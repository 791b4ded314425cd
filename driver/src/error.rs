//! How a call to a queue or a store can fail.

/// A failed call, or one failed entry of a batch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The queue, table or mapping does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The caller lacks a permission.
    #[error("{0}")]
    Denied(String),
    /// The request was refused, and would be again.
    #[error("{0}")]
    Invalid(String),
    /// Too many messages are in flight.
    #[error("{0}")]
    OverLimit(String),
    /// There was no answer, or a throttle or a server fault. The call may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

/// The result of a call to a queue or a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Gives up on a call to `what` after `limit`.
pub async fn within<T>(limit: std::time::Duration, what: &str, call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || Error::Unavailable(format!("{what} did not answer in time"));
    if limit.is_zero() {
        return Err(late());
    }
    tokio::time::timeout(limit, call).await.map_err(|_| late())?
}

/// An error, and all that lie beneath it.
pub fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The words of an error and of its [`causes`], with colons between them.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
