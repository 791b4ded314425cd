//! Loading with a cache of compiled code, or under a bound on memory.

use std::path::PathBuf;

use backstop_engine::Vars;

use crate::{LoadError, Policy};

/// How code other than the stock code is compiled. Rules policies need none of this.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    /// `BACKSTOP_POLICY_CACHE`: a folder in which compiled code is looked for and kept.
    ///
    /// What it holds runs outside the sandbox. Whoever can write there can run code as this process.
    pub cache: Option<PathBuf>,
    /// The function's memory size. A policy too large to compile in it is refused.
    pub function_mb: Option<usize>,
}

impl Loader {
    /// Follows `BACKSTOP_POLICY_CACHE` in `vars`, and in Lambda the function's memory size.
    pub fn from_vars(vars: &Vars) -> Self {
        let function_mb = std::env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").ok().and_then(|size| size.parse().ok());
        Self { cache: vars.text("BACKSTOP_POLICY_CACHE").map(Into::into), function_mb }
    }

    /// As [`Policy::load`].
    pub fn load(&self, wasm: &[u8]) -> Result<Policy, LoadError> {
        Policy::load_with(wasm, self)
    }
}
