//! The threads of a Rust function, arranged so that a handler which blocks cannot make a reply late.
//!
//! Handing a batch to another thread costs more than a quick batch does. So one thread talks to
//! Lambda and also starts each batch's first lane, between turns of its event loop. A lane that
//! waits moves to a thread of its own. One that blocks keeps the thread, and a new thread takes
//! over the event loop.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};
use std::time::Duration;

use backstop_driver::LaneThreads;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

/// The event loop is taken over when one lane has had its thread for one to two of these.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) struct Threads {
    event_loop: Runtime,
    /// The program's own runtime, which serves the handlers' timers, sockets and tasks.
    handlers: Handle,
    /// False when invocations overlap, since they should not share one core.
    starts_lanes: bool,
    first_lanes: Mutex<VecDeque<BoxFuture<'static, ()>>>,
    lane_queued: Notify,
    /// Odd while the event loop's thread is in a lane.
    turn: AtomicU64,
}

impl Threads {
    /// They last as long as the process.
    pub(crate) fn start(starts_lanes: bool) -> io::Result<Arc<Self>> {
        let threads = Arc::new(Self {
            event_loop: Builder::new_current_thread().enable_all().build()?,
            handlers: Handle::current(),
            starts_lanes,
            first_lanes: Mutex::default(),
            lane_queued: Notify::new(),
            turn: AtomicU64::new(0),
        });
        // A runtime may not be dropped by async code, even on the way out.
        std::mem::forget(threads.clone());
        threads.add_thread()?;
        Ok(threads)
    }

    /// Runs `work` on the event loop, and keeps watch over that meanwhile.
    pub(crate) async fn serve<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        tokio::select! {
            done = self.event_loop.spawn(work) => Ok(done?),
            Err(error) = self.watch() => Err(error),
        }
    }

    async fn watch(self: &Arc<Self>) -> io::Result<Infallible> {
        loop {
            let turn = self.turn.load(SeqCst);
            tokio::time::sleep(WATCH_INTERVAL).await;
            if turn % 2 == 1 && self.end_turn(turn) {
                self.add_thread()?;
            }
        }
    }

    /// Whoever ends a turn, the lane's thread or the watch, is the one to go on with the event loop.
    fn end_turn(&self, turn: u64) -> bool {
        self.turn.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_ok()
    }

    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let threads = self.clone();
        std::thread::Builder::new().name("backstop".into()).spawn(move || threads.drive()).map(drop)
    }

    fn drive(&self) {
        loop {
            let mut lane = self.event_loop.block_on(self.next_lane());
            let turn = self.turn.fetch_add(1, SeqCst) + 1;
            let inside = self.handlers.enter();
            if lane.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                self.run_elsewhere(lane);
            }
            drop(inside);
            if !self.end_turn(turn) {
                return;
            }
        }
    }

    async fn next_lane(&self) -> BoxFuture<'static, ()> {
        loop {
            if let Some(lane) = self.first_lanes.lock().pop_front() {
                return lane;
            }
            self.lane_queued.notified().await;
        }
    }

    fn run_elsewhere(&self, lane: BoxFuture<'static, ()>) {
        let handlers = self.handlers.clone();
        self.handlers.spawn_blocking(move || handlers.block_on(lane));
    }
}

impl LaneThreads for Threads {
    fn run(&self, lane: BoxFuture<'static, ()>, first: bool) {
        if first && self.starts_lanes {
            self.first_lanes.lock().push_back(lane);
            self.lane_queued.notify_one();
        } else {
            self.run_elsewhere(lane);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use backstop_driver::{Allowance, Driver};
    use backstop_embedded::Embedded;
    use backstop_engine::{Arrival, Content, Delivery, Job, Outcome, Stage};
    use backstop_host::Policy;

    use super::*;

    #[tokio::test]
    async fn handlers_that_block_their_threads_stop_no_other_and_no_later_batch() {
        let (_release, gate) = channel::<()>();
        let gate = Arc::new(Mutex::new(gate));
        let handler = Arc::new(move |job: Job| {
            if job.message.body() == "block" {
                gate.lock().recv().ok();
            }
            async move {
                if job.message.body() == "wait" {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
                Ok(())
            }
        });
        let threads = Threads::start(true).unwrap();
        let driver = Driver::builder(Arc::new(Embedded::in_memory().unwrap()), Arc::new(Policy::stock().unwrap()));
        let driver = driver.lane_threads(threads.clone()).build();

        for bodies in [&["block", "block", "wait", "block", "quick"][..], &["quick", "wait", "quick"]] {
            let deliveries = bodies.iter().map(|body| Delivery { content: Content::new(*body), ..Delivery::default() });
            let arrival = Arrival { deliveries: deliveries.collect(), ..Arrival::default() };
            let (driver, handler) = (driver.clone(), handler.clone());
            let allowance = Allowance::Until(driver.clock().now() + Duration::from_secs(4));
            let report = threads.serve(async move { driver.process(arrival, handler, allowance).await }).await.unwrap();

            for (body, decision) in bodies.iter().zip(report.decisions) {
                match *body {
                    "block" => assert_eq!(decision.judgement.unwrap().failure.stage, Stage::Timeout),
                    _ => assert_eq!(decision.outcome, Outcome::Handled),
                }
            }
        }
    }
}
