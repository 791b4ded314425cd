//! The one end-to-end test binary. `scripts/test` builds and installs what it needs.

mod comparison;
mod consume;
mod dead_letters;
mod deploy;
mod embedded_queue;
mod fleet;
mod harness;
mod leaks;
mod policies;
mod policy_build;
mod sandbox;
mod simulated;
mod wrapper;
