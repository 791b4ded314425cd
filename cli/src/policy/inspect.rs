//! `backstop policy inspect`.

use std::fmt;

use anyhow::Result;
use backstop_driver::terminal::printable;
use backstop_host::{LoadError, PublicKey};
use serde::Serialize;

use super::source::{Opened, OptionalPolicy};
use crate::Globals;
use crate::output::Status;

/// Show a policy's name, version, hash, exports, signer and rules
#[derive(clap::Args)]
#[command(after_help = "\
Exits with 3 if the policy loads but a consumer would refuse it.

Examples:
  backstop policy inspect policy.wasm
  backstop policy inspect s3://acme-policies/orders.wasm")]
pub(crate) struct Args {
    #[command(flatten)]
    policy: OptionalPolicy,
}

#[derive(Serialize)]
struct Inspection {
    policy: String,
    name: String,
    version: String,
    hash: String,
    bytes: usize,
    exports: Vec<&'static str>,
    signer: Option<String>,
    rules: Vec<String>,
    problems: Vec<String>,
}

pub(super) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let Opened { wasm, policy } = args.policy.open(&globals.aws).await?;
    let exports = [("classify", policy.classifies()), ("redrive-filter", policy.filters_redrives())];
    let signer = PublicKey::signer_of(&wasm);
    let bad_signature = signer.clone().err().filter(|error| *error != LoadError::Unsigned);
    let failed_trial = policy.try_out().err().filter(|_| policy.classifies());
    let info = policy.info().clone();
    let inspection = Inspection {
        policy: policy.version().to_string(),
        name: info.name,
        version: info.version,
        hash: policy.hash().into(),
        bytes: wasm.len(),
        exports: exports.into_iter().filter_map(|(name, exported)| exported.then_some(name)).collect(),
        signer: signer.ok().map(|key| key.to_string()),
        rules: info.rules,
        problems: bad_signature.iter().chain(&failed_trial).map(ToString::to_string).collect(),
    };
    globals.output.print(&inspection)?;
    Ok(if inspection.problems.is_empty() { Status::Done } else { Status::NeedsAttention })
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Name     {}", printable(&self.name))?;
        writeln!(f, "Version  {}", printable(&self.version))?;
        writeln!(f, "In logs  {}", self.policy)?;
        writeln!(f, "SHA-256  {}", self.hash)?;
        writeln!(f, "Size     {} bytes", self.bytes)?;
        writeln!(f, "Exports  {}", self.exports.join(", "))?;
        writeln!(f, "Signer   {}", self.signer.as_deref().unwrap_or("none"))?;
        writeln!(f, "Rules    {}", self.rules.len())?;
        self.rules.iter().try_for_each(|rule| writeln!(f, "  {}", printable(rule)))?;
        self.problems.iter().try_for_each(|problem| writeln!(f, "Problem  {problem}"))
    }
}
