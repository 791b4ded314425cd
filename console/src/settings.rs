//! What the operator chooses when starting a console.

use std::path::PathBuf;
use std::time::Duration;

use backstop_dlq::{Journals, OpenOptions};
use backstop_engine::Vars;
use backstop_host::{LoadError, Policy};

/// How a console works.
#[non_exhaustive]
pub struct Settings {
    /// Whether it refuses every change.
    pub read_only: bool,
    /// The risks that looking may take.
    pub open: OpenOptions,
    /// Where runs are recorded.
    pub journals: Journals,
    /// The folder in which each delete saves what it deletes.
    pub exports: PathBuf,
    /// The policy with which drafted rules are compared.
    pub policy: Policy,
    /// The consumers' idempotency window, for messages whose context does not give it.
    pub idempotency_window: Option<Duration>,
    /// The `BACKSTOP_*` variables, which may name the state table.
    pub vars: Vars,
    /// What the commands that it shows need, to mean the same.
    pub flags: Flags,
}

/// Flags that the console was started with, as they were written.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// `--profile`.
    pub profile: Option<String>,
    /// `--region`.
    pub region: Option<String>,
    /// `--journals`.
    pub journals: Option<String>,
    /// `--policy`.
    pub policy: Option<String>,
}

impl Settings {
    /// The defaults: the user's own journals, with exports beside them, and the stock policy.
    pub fn new() -> Result<Self, LoadError> {
        Ok(Self {
            read_only: false,
            open: OpenOptions::default(),
            journals: Journals::of_this_user(),
            exports: backstop_dlq::state_folder().join("deleted"),
            policy: Policy::stock()?,
            idempotency_window: None,
            vars: backstop_driver::vars_from_env(),
            flags: Flags::default(),
        })
    }
}
