//! Policies, failures and consumers for the tests.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backstop_aws::Aws;
use backstop_driver::Clock;
use backstop_engine::{Case, Failure, Policies, PolicyAnswer, Timestamp};
use backstop_host::{LivePolicy, Location, STOCK_WASM, Scenario, Settings, Source, with_settings};
use backstop_tests::{aws_config, no_aws};

pub(crate) fn rules(text: &str) -> Vec<u8> {
    with_settings(STOCK_WASM, &backstop_rules::compile(text).unwrap()).unwrap()
}

/// A policy `orders@VERSION` whose rule `vVERSION` gives `LedgerClosed` this class.
pub(crate) fn ledger(version: u32, class: &str) -> Vec<u8> {
    rules(&format!(
        "name = 'orders'\nversion = '{version}'\n[[rule]]\nname = 'v{version}'\nerror-type = 'LedgerClosed'\nclass = '{class}'"
    ))
}

pub(crate) fn failing_with(error_type: &str) -> Case {
    let mut scenario = Scenario::default();
    scenario.failure = Failure::new(error_type, "it failed");
    scenario.case()
}

/// What a batch with one `LedgerClosed` is told.
pub(crate) async fn ask(policy: &LivePolicy) -> PolicyAnswer {
    policy.for_batch().classify(&failing_with("LedgerClosed")).await
}

pub(crate) async fn rule_in_force(policy: &LivePolicy) -> String {
    ask(policy).await.verdict.map_or_else(|fault| fault, |verdict| verdict.rule)
}

/// For code that should need no AWS.
pub(crate) fn denied_aws() -> Aws {
    Aws::from_config(aws_config(no_aws()))
}

pub(crate) fn at(path: &Path) -> Source {
    Source::At(Location::File(path.into()))
}

/// A wall clock that stands still until it is moved.
#[derive(Clone, Default)]
pub(crate) struct Hands(Arc<AtomicU64>);

impl Hands {
    pub(crate) fn advance(&self, seconds: u64) {
        self.0.fetch_add(seconds * 1000, Ordering::Relaxed);
    }

    /// Settings on this clock, with a timeout that a busy machine cannot reach.
    pub(crate) fn settings(&self, policy: Source) -> Settings {
        let millis = self.0.clone();
        let clock = Clock::new(move || Timestamp::from_millis(1_800_000_000_000 + millis.load(Ordering::Relaxed)));
        Settings { policy, clock, timeout: Duration::from_secs(120), ..Settings::default() }
    }
}
