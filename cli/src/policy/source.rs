//! The POLICY argument.

use anyhow::{Context, Result};
use backstop_aws::Aws;
use backstop_driver::vars_from_env;
use backstop_host::{Loader, Location, Policy, STOCK_WASM, Settings, Source};

pub(crate) use super::build::from_rules;
use crate::output::progress;

pub(crate) const POLICY_HELP: &str = "A .wasm file, a rules file in TOML, an s3:// URL, or `stock`";

#[derive(clap::Args)]
pub(super) struct OptionalPolicy {
    #[arg(help = format!("{POLICY_HELP} [default: BACKSTOP_POLICY, or the stock policy]"))]
    policy: Option<Source>,
}

impl OptionalPolicy {
    pub(super) async fn open(&self, aws: &Aws) -> Result<Opened> {
        given_or_configured(self.policy.as_ref(), aws).await
    }
}

/// With no `source`, the policy that a consumer would have here.
pub(crate) async fn given_or_configured(source: Option<&Source>, aws: &Aws) -> Result<Opened> {
    match source {
        Some(source) => open(source, aws).await,
        None => open(&Settings::from_vars(&vars_from_env())?.policy, aws).await,
    }
}

/// A policy's file, and the policy loaded from it.
pub(crate) struct Opened {
    pub(super) wasm: Vec<u8>,
    pub(crate) policy: Policy,
}

pub(crate) async fn open(source: &Source, aws: &Aws) -> Result<Opened> {
    let wasm = match source {
        Source::Stock => STOCK_WASM.to_vec(),
        Source::At(Location::File(path)) if is_rules(path) => from_rules(path)?,
        Source::At(location) => location.read(aws).await?,
    };
    let spinner = progress(None).with_message("compiling the policy");
    let policy = loader().load(&wasm).with_context(|| format!("cannot load {source}"))?;
    drop(spinner);
    Ok(Opened { wasm, policy })
}

pub(crate) fn is_rules(path: &std::path::Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}

pub(super) fn loader() -> Loader {
    Loader::from_vars(&vars_from_env())
}
