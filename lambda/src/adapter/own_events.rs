//! The events that are meant for Backstop itself: the probe and the check.

use std::sync::Arc;

use backstop_driver::Handler;

use super::{Adapter, Event, Invocation, InvokeError, Reply};

impl Adapter {
    pub(super) async fn answer_own_event(
        &self,
        event: Event,
        invocation: &Invocation,
        handler: Arc<dyn Handler>,
    ) -> Result<Reply, InvokeError> {
        match (event, &self.checker, &self.auto_pause) {
            (Event::Check(request), Some(checker), _) => {
                let report = checker.check(&request, &invocation.function_arn, self.time_left(invocation)).await;
                Ok(Reply { check: Some(report), ..Reply::default() })
            }
            (Event::Probe, _, Some(pausing)) => match pausing.probe(self, invocation, handler).await {
                Ok(()) => Ok(Reply::default()),
                Err(error) => Err(InvokeError::Probe(error.to_string())),
            },
            _ => Err(InvokeError::NotSqs("it has no Records".into())),
        }
    }
}
