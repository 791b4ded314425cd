//! `backstop policy keygen` and `sign`.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use backstop_host::{SecretKey, read_file};
use serde::Serialize;

use super::build::replace_file;
use crate::Globals;
use crate::output::Status;

/// Make a key that signs policies
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstop policy keygen policy.key")]
pub(crate) struct KeygenArgs {
    /// Where to keep the secret key. It must not exist yet
    file: PathBuf,
}

/// Sign a policy, for consumers that set BACKSTOP_POLICY_KEYS
#[derive(clap::Args)]
#[command(after_help = "Example:\n  backstop policy sign policy.wasm --key policy.key -o signed.wasm")]
pub(crate) struct SignArgs {
    /// The .wasm file
    policy: PathBuf,
    /// The secret key's file
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Where to write the signed policy [default: in place]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Serialize)]
struct Written {
    #[serde(skip)]
    what: &'static str,
    file: PathBuf,
    public_key: String,
}

pub(super) fn keygen(args: &KeygenArgs, globals: &Globals) -> Result<Status> {
    let key = SecretKey::generate()?;
    let created = File::options().write(true).create_new(true).mode(0o600).open(&args.file);
    created
        .and_then(|mut file| writeln!(file, "{}", key.reveal()))
        .with_context(|| format!("cannot create {}", args.file.display()))?;
    let public_key = key.public().to_string();
    globals.output.print(&Written { what: "the secret key", file: args.file.clone(), public_key })?;
    Ok(Status::Done)
}

pub(super) fn sign(args: &SignArgs, globals: &Globals) -> Result<Status> {
    let key = read_key(&args.key)?;
    let signed = key.sign(&read_file(&args.policy)?)?;
    let file = args.output.as_ref().unwrap_or(&args.policy).clone();
    replace_file(&file, &signed).with_context(|| format!("cannot write {}", file.display()))?;
    globals.output.print(&Written { what: "the signed policy", file, public_key: key.public().to_string() })?;
    Ok(Status::Done)
}

pub(super) fn read_key(path: &Path) -> Result<SecretKey> {
    const LONGEST: u64 = 4096;
    let read = || {
        let text = std::io::read_to_string(File::open(path)?.take(LONGEST))?;
        text.parse().map_err(|cure: String| anyhow!(cure))
    };
    read().with_context(|| format!("cannot read the key in {}", path.display()))
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Wrote {} to {}. A consumer trusts it with:", self.what, self.file.display())?;
        writeln!(f, "  BACKSTOP_POLICY_KEYS={}", self.public_key)
    }
}
