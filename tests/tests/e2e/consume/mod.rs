//! Consuming a queue: what happens to each message, through the driver, a function and `backstop run`.

mod control_plane;
mod deadline;
mod emulated;
mod events;
mod fifo;
mod function;
mod idempotency;
mod parking;
mod pausing;
mod retries;
mod rig;
mod run;
