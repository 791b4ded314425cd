//! The built programs, and an environment in which they cannot reach AWS.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use aws_config::{Region, SdkConfig};
use aws_sdk_sqs::config::Credentials;
use aws_smithy_http_client::Builder;

use crate::Front;

pub(crate) const REGION: &str = "us-east-1";
pub(crate) const ACCOUNT: &str = "000000000000";
const DUMMY_KEY: &str = "test";

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in a workspace")
}

/// A binary, such as `backstop` or `backstop-wrap`, built in the profile of the running program.
pub fn binary(name: &str) -> PathBuf {
    let program = std::env::current_exe().expect("the path of this program");
    let folder = program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).expect("a build folder");
    let path = folder.join(name);
    assert!(path.is_file(), "{} is not built: run scripts/test, or cargo build --bins --examples", path.display());
    path
}

/// An example, such as `scripted`.
pub fn example(name: &str) -> PathBuf {
    binary(&format!("examples/{name}"))
}

/// The `backstop` command, as [`command`] prepares it.
pub fn backstop(endpoint: &str) -> Command {
    command(binary("backstop"), endpoint)
}

/// A command that finds AWS at `endpoint`, has dummy keys, and inherits no AWS, Backstop or proxy settings.
pub fn command(program: impl AsRef<OsStr>, endpoint: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("AWS_") || upper.starts_with("BACKSTOP_") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.envs([
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_DEFAULT_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", DUMMY_KEY),
        ("AWS_SECRET_ACCESS_KEY", DUMMY_KEY),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

/// An endpoint that denies everything, for commands that should need no AWS.
pub fn no_aws() -> &'static str {
    static FRONT: LazyLock<Front> = LazyLock::new(|| {
        let front = Front::default();
        front.deny("*");
        front
    });
    FRONT.endpoint()
}

/// Configuration for SDK clients in this process, which reads nothing from the environment.
pub fn aws_config(endpoint: &str) -> SdkConfig {
    let credentials = Credentials::new(DUMMY_KEY, DUMMY_KEY, None, None, "tests");
    SdkConfig::builder()
        .behavior_version(aws_config::BehaviorVersion::latest())
        .http_client(Builder::new().build_http())
        .endpoint_url(endpoint)
        .region(Region::new(REGION))
        .credentials_provider(aws_sdk_sqs::config::SharedCredentialsProvider::new(credentials))
        .build()
}
