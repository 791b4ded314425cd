//! The real driver and the stock policy in virtual time.

mod command;
mod evidence;
mod faults;
mod order;
mod outages;
mod worker;

use std::sync::{Arc, LazyLock};

use backstop_engine::Settings;
use backstop_host::Policy;
use backstop_sim::Backstop;

fn stock() -> Backstop {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::stock().unwrap());
    Backstop { policies: Arc::new(POLICY.clone()), settings: Settings::default() }
}
