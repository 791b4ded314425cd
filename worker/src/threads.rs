//! Keeps a handler that blocks from stopping other handlers, or the renewal of leases.

use backstop_driver::LaneThreads;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

/// These are not the runtime's blocking threads, because a program cannot end while one of those is stuck.
pub(crate) struct ThreadForEachLane(pub(crate) Handle);

impl LaneThreads for ThreadForEachLane {
    fn run(&self, lane: BoxFuture<'static, ()>, _first: bool) {
        let runtime = self.0.clone();
        if let Err(error) = std::thread::Builder::new().name("backstop".into()).spawn(move || runtime.block_on(lane)) {
            tracing::error!(event = "thread_refused", %error, "cannot start a thread for the handler");
        }
    }
}
