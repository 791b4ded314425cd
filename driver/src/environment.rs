//! Reads this process's environment.

use std::ffi::OsString;

use backstop_engine::Vars;

/// The variables of this process that are Backstop's, or look it.
pub fn vars_from_env() -> Vars {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    Vars::ours_among(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
}
