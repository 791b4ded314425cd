//! Tables that drive `Batch` directly, with no queue, handler or clock.

mod calls;
mod keys;
mod planning;
mod rig;
