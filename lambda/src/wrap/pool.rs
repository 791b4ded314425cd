//! Runtimes that are lent out one at a time. Each starts its process when it is first used.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::caller::Caller;
use super::runtime::Runtime;

pub(super) struct Pool {
    callers: Vec<Caller>,
    /// Places among the callers. The lowest goes first, so the higher ones start only under load.
    idle: Mutex<BTreeSet<usize>>,
    /// One permit for each that is idle.
    available: Semaphore,
}

/// Goes back to the pool when it is dropped.
pub(super) struct Loan {
    pool: Arc<Pool>,
    place: usize,
}

impl Pool {
    pub(super) fn new(command: impl Fn() -> Command + Send + Sync + 'static, size: usize) -> Arc<Self> {
        let command = Arc::new(command);
        let commands = std::iter::repeat_n(command, size);
        let callers = commands.map(|command| Caller::new(Runtime::new(move || command(), None))).collect();
        Arc::new(Self { callers, idle: Mutex::new((0..size).collect()), available: Semaphore::new(size) })
    }

    pub(super) async fn lend(self: &Arc<Self>) -> Loan {
        self.available.acquire().await.expect("it is never closed").forget();
        Loan { pool: self.clone(), place: self.idle.lock().pop_first().expect("there was a permit") }
    }

    /// Kills every runtime, lent or not, and whatever they started.
    pub(super) fn kill(&self) {
        self.callers.iter().for_each(|caller| caller.runtime.kill());
    }
}

impl Loan {
    pub(super) fn caller(&self) -> &Caller {
        &self.pool.callers[self.place]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.pool.idle.lock().insert(self.place);
        self.pool.available.add_permits(1);
    }
}
