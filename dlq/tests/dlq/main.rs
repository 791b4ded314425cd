//! Dead letters on the strict model of SQS, in virtual time, and on the embedded queue.

mod deleting;
mod fifo;
mod formats;
mod guards;
mod looking;
mod replaying;
mod resuming;
mod rig;
