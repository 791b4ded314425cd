//! Makes the driver's kind of handler from the user's.

use std::sync::Arc;

use backstop_driver::Handler;
use backstop_engine::{Failure, Job, Stage};

use crate::{HandlerError, Input, panics};

pub(crate) fn handler<F, I, Work, E>(handle: F) -> Arc<dyn Handler>
where
    F: Fn(I) -> Work + Send + Sync + 'static,
    I: Input + Send,
    Work: Future<Output = Result<(), E>> + Send,
    E: Into<HandlerError>,
{
    panics::install_hook();
    let handle = Arc::new(handle);
    Arc::new(move |job: Job| {
        let handle = handle.clone();
        panics::catching(async move {
            let input = I::from_job(&job).map_err(undecodable)?;
            handle(input).await.map_err(|error| error.into().into())
        })
    })
}

/// The failure of a message that cannot be made into a handler's argument.
pub(crate) fn undecodable(error: HandlerError) -> Failure {
    Failure { stack: String::new(), ..error.into() }.at(Stage::Decode)
}
