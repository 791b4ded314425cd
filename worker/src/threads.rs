//! Keeps a handler that blocks from stopping other handlers, or the renewal of leases.

use std::sync::Arc;
use std::sync::mpsc::{SendError, Sender, channel};

use backstop_driver::LaneThreads;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

type Lane = BoxFuture<'static, ()>;

/// These are not the runtime's blocking threads, because a program cannot end while one of those is stuck.
///
/// Starting a thread costs more than a quick batch does, so each is kept for a later lane.
pub(crate) struct ThreadForEachLane {
    runtime: Handle,
    /// A thread ends when its sender is dropped.
    idle: Arc<Mutex<Vec<Sender<Lane>>>>,
}

impl ThreadForEachLane {
    pub(crate) fn new(runtime: Handle) -> Self {
        Self { runtime, idle: Arc::default() }
    }

    fn start_thread(&self, first_lane: Lane) {
        let (runtime, idle) = (self.runtime.clone(), Arc::downgrade(&self.idle));
        let await_lane = move || {
            let (sender, next) = channel();
            idle.upgrade()?.lock().push(sender);
            next.recv().ok()
        };
        let work = move || {
            runtime.block_on(first_lane);
            while let Some(lane) = await_lane() {
                runtime.block_on(lane);
            }
        };
        if let Err(error) = std::thread::Builder::new().name("backstop".into()).spawn(work) {
            tracing::error!(event = "thread_refused", %error, "cannot start a thread for the handler");
        }
    }
}

impl LaneThreads for ThreadForEachLane {
    fn run(&self, lane: Lane, _first: bool) {
        let idle_thread = self.idle.lock().pop();
        match idle_thread {
            Some(thread) => thread.send(lane).unwrap_or_else(|SendError(lane)| self.start_thread(lane)),
            None => self.start_thread(lane),
        }
    }
}
