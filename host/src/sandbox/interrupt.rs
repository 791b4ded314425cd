//! Stops a policy that is running on another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use wasmtime::{Engine, Store, UpdateDeadline};

use super::Code;
use super::limits::Memory;
use crate::Fault;

/// Once raised, it stops every instance that was started with it, for good.
///
/// No timer is involved. Raising it moves the engine's epoch, at which each running instance
/// looks at its own interrupt.
#[derive(Clone)]
pub(crate) struct Interrupt {
    raised: Arc<AtomicBool>,
    engine: Engine,
}

impl Interrupt {
    pub(crate) fn new(code: &Code) -> Self {
        Self { raised: Arc::default(), engine: code.linked.engine().clone() }
    }

    pub(crate) fn raise(&self) {
        self.raised.store(true, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        self.engine.increment_epoch();
    }

    /// Makes the code in `store` heed it.
    pub(super) fn watch(&self, store: &mut Store<Memory>) {
        let raised = self.raised.clone();
        // With a deadline that has passed, the first instruction looks, in case it is already raised.
        store.set_epoch_deadline(0);
        store.epoch_deadline_callback(move |_| {
            if raised.load(Ordering::SeqCst) {
                return Err(Fault::TooSlow.into());
            }
            Ok(UpdateDeadline::Continue(1))
        });
    }
}
