//! Turns a handler's panic into a failure with its location, and keeps its text out of the logs.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;

use backstop_driver::panic_failure;
use backstop_engine::Failure;

thread_local! {
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
    static LAST_STACK: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Leaves every panic outside a handler to the hook that was there before.
pub(crate) fn install_hook() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IN_HANDLER.get() || cfg!(panic = "abort") {
                return earlier(panic);
            }
            let mut stack = panic.location().map(|location| format!("at {location}")).unwrap_or_default();
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                stack = format!("{stack}\n{backtrace}");
            }
            LAST_STACK.set(stack);
        }));
    });
}

pub(crate) async fn catching(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let mut work = pin!(work);
    poll_fn(|context| {
        IN_HANDLER.set(true);
        let poll = panic::catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context)));
        IN_HANDLER.set(false);
        poll.unwrap_or_else(|payload| {
            Poll::Ready(Err(Failure { stack: LAST_STACK.take(), ..panic_failure(&*payload) }))
        })
    })
    .await
}
