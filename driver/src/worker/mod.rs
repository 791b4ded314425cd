//! Polls a queue and feeds the driver, where there is no Lambda to do so.

mod absence;
mod batches;
mod pace;
mod poll;
mod shift;
mod stop;

use std::sync::Arc;

use backstop_engine::QueueInfo;

use self::shift::Shift;
pub use self::stop::{Stop, Until};
use crate::{Driver, Handler, Report, Result};

/// A long-running consumer of one queue.
///
/// It holds at most one batch for each unit of concurrency, and one poll's messages besides. While the
/// breaker is open it leaves the backlog alone, but for looking past poison and saving it from retention.
pub struct Worker {
    /// Decides on the messages.
    pub driver: Driver,
    /// The queue.
    pub queue: QueueInfo,
    /// Does the work.
    pub handler: Arc<dyn Handler>,
    /// When to stop.
    pub until: Until,
}

impl Worker {
    /// Runs until it is done or `stop` ends, and then lets running handlers finish.
    pub async fn run(&self, stop: impl Future<Output = ()>, mut on_report: impl FnMut(&Report)) -> Result<Stop> {
        let mut shift = Shift::new(&self.driver, &self.queue, self.handler.clone(), &self.until);
        let end = shift.work(stop, &mut on_report).await;
        shift.wind_down(&mut on_report).await;
        let closed = self.driver.broker().close().await;
        end.and_then(|reason| closed.map(|()| reason))
    }
}
