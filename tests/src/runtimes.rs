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

/// A language for which AWS publishes a runtime client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// With awslambdaric.
    Python,
    /// With aws-lambda-ric.
    Node,
    /// With aws-lambda-java-runtime-interface-client.
    Java,
    /// With aws-lambda-go, which is linked into the handler.
    Go,
}

impl Language {
    /// Those in which all of the tests' handlers are written.
    pub const PYTHON_AND_NODE: [Self; 2] = [Self::Python, Self::Node];

    /// The name of its folders.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Python => "python",
            Self::Node => "node",
            Self::Java => "java",
            Self::Go => "go",
        }
    }

    /// The folder and the name of its handler in examples/, built if it must be.
    pub fn example(self, peers: &Path) -> (PathBuf, &'static str) {
        match self {
            Self::Python | Self::Node => (repository().join("examples").join(self.folder()), "app.handler"),
            Self::Java => (peers.join("java/classes"), "example.App::handleRequest"),
            Self::Go => (peers.join("go"), "orders"),
        }
    }

    /// The command line of its runtime client, to be run in the handler's folder.
    /// Node's finds the handler in `_HANDLER`.
    pub fn runtime(self, peers: &Path, handler: &str) -> Vec<OsString> {
        let peer = |path: &str| peers.join(path).into_os_string();
        match self {
            Self::Python => vec![peer("venv/bin/python"), "-m".into(), "awslambdaric".into(), handler.into()],
            Self::Node => vec![peer("node22/bin/node"), peer("node/node_modules/aws-lambda-ric/index.mjs")],
            Self::Java => java_runtime(peers, handler),
            Self::Go => vec![format!("./{handler}").into()],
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

fn java_runtime(peers: &Path, handler: &str) -> Vec<OsString> {
    const CLIENT: &str = "com.amazonaws.services.lambda.runtime.api.client";
    let java = peers.join("java").display().to_string();
    let architecture = std::env::consts::ARCH.replace("aarch64", "aarch_64");
    let line = [
        format!("{java}/java"),
        // As on Lambda, where these shorten the start.
        "-XX:+UseSerialGC".into(),
        "-XX:TieredStopAtLevel=1".into(),
        // Left to itself, every client unpacks this library to one and the same path.
        format!("-D{CLIENT}.runtimeapi.NativeClient.JNI={java}/jni/libaws-lambda-jni.linux-{architecture}.so"),
        format!("--class-path=.:{java}/lib/*"),
        format!("{CLIENT}.AWSLambda"),
        handler.into(),
    ];
    line.map(Into::into).into()
}
