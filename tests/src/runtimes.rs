//! AWS's own runtime clients, as `scripts/install-runtimes` leaves them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{command, repository};

/// Where they are installed: `BACKSTOP_PEERS`, or target/peers.
pub fn peers() -> PathBuf {
    let folder = repository().join(std::env::var_os("BACKSTOP_PEERS").unwrap_or("target/peers".into()));
    assert!(folder.is_dir(), "{} is missing: run scripts/install-runtimes", folder.display());
    folder
}

/// A language with a managed runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// With awslambdaric.
    Python,
    /// With aws-lambda-ric.
    Node,
}

impl Language {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Python, Self::Node];

    /// The name of its folders.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Node => "node",
        }
    }

    /// The command line of its runtime client. Node's finds the handler in `_HANDLER`.
    pub fn runtime(self, peers: &Path, handler: &str) -> Vec<OsString> {
        let peer = |path: &str| peers.join(path).into_os_string();
        match self {
            Self::Python => vec![peer("venv/bin/python"), "-m".into(), "awslambdaric".into(), handler.into()],
            Self::Node => vec![peer("node22/bin/node"), peer("node/node_modules/aws-lambda-ric/index.mjs")],
        }
    }

    /// A [`command`] that serves `handler` from the folder `root`, run by `wrapper` if there is one.
    pub fn command(self, peers: &Path, root: &Path, handler: &str, wrapper: Option<&Path>, endpoint: &str) -> Command {
        let line: Vec<OsString> = wrapper.map(Into::into).into_iter().chain(self.runtime(peers, handler)).collect();
        let mut command = command(&line[0], endpoint);
        command.args(&line[1..]).current_dir(root).env("LAMBDA_TASK_ROOT", root).env("_HANDLER", handler);
        command
    }
}
