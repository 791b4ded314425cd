//! The `BACKSTOP_POLICY*` settings.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use backstop_driver::Clock;
use backstop_engine::{SettingError, Vars};

use crate::{LoadError, Loader, Location, PublicKey};

/// Where a policy comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The stock policy, which is part of the program.
    #[default]
    Stock,
    /// A file or object, which is watched for changes.
    At(Location),
}

impl std::str::FromStr for Source {
    type Err = LoadError;

    /// Reads `stock`, a path or an `s3://` URL.
    fn from_str(text: &str) -> Result<Self, LoadError> {
        if text.trim().eq_ignore_ascii_case("stock") { Ok(Self::Stock) } else { text.parse().map(Self::At) }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stock => f.write_str("stock"),
            Self::At(location) => location.fmt(f),
        }
    }
}

/// How a [`LivePolicy`](crate::LivePolicy) finds and guards its policy.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `BACKSTOP_POLICY`: the policy that decides.
    pub policy: Source,
    /// `BACKSTOP_POLICY_OPTIONAL`: the stock policy decides while the location is known to be empty.
    pub optional: bool,
    /// `BACKSTOP_POLICY_FALLBACK`: decides until the policy has loaded for the first time.
    pub fallback: Option<Source>,
    /// `BACKSTOP_POLICY_SHADOW`: is asked too, and changes nothing.
    pub shadow: Option<Source>,
    /// `BACKSTOP_POLICY_KEYS`: if there are any, one of them must have signed the policy and the shadow.
    pub keys: Vec<PublicKey>,
    /// `BACKSTOP_POLICY_REFRESH`: the time between checks for a new version.
    pub refresh: Duration,
    /// `BACKSTOP_POLICY_TIMEOUT`: how long a batch waits for a first load, and then for its verdicts.
    pub timeout: Duration,
    /// How candidates are compiled.
    pub loader: Loader,
    /// Times the checks.
    pub clock: Clock,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Source::Stock,
            optional: false,
            fallback: None,
            shadow: None,
            keys: Vec::new(),
            refresh: Duration::from_secs(20),
            timeout: Duration::from_secs(2),
            loader: Loader::default(),
            clock: Clock::default(),
        }
    }
}

impl Settings {
    /// The defaults, with whatever `vars` sets.
    pub fn from_vars(vars: &Vars) -> Result<Self, SettingError> {
        let source =
            |name| vars.parse(name, |text| text.parse().map_err(|_| "use a path, s3://BUCKET/KEY or stock".into()));
        let defaults = Self::default();
        Ok(Self {
            policy: source("BACKSTOP_POLICY")?.unwrap_or_default(),
            optional: vars.switch("BACKSTOP_POLICY_OPTIONAL")?.unwrap_or(defaults.optional),
            fallback: source("BACKSTOP_POLICY_FALLBACK")?,
            shadow: source("BACKSTOP_POLICY_SHADOW")?,
            keys: keys(vars)?,
            refresh: vars.duration("BACKSTOP_POLICY_REFRESH")?.unwrap_or(defaults.refresh),
            timeout: vars.duration("BACKSTOP_POLICY_TIMEOUT")?.unwrap_or(defaults.timeout),
            loader: Loader::from_vars(vars),
            clock: defaults.clock,
        })
    }

    /// In Lambda, a policy in S3 falls back to `policy.wasm` in the deployment package, unless told otherwise.
    pub(super) fn or_packaged_fallback(self) -> Self {
        let packaged = || {
            let path = Path::new(&std::env::var_os("LAMBDA_TASK_ROOT")?).join("policy.wasm");
            path.exists().then_some(Source::At(Location::File(path)))
        };
        match self.policy {
            Source::At(Location::S3 { .. }) => Self { fallback: self.fallback.or_else(packaged), ..self },
            _ => self,
        }
    }
}

fn keys(vars: &Vars) -> Result<Vec<PublicKey>, SettingError> {
    let keys = vars.parse("BACKSTOP_POLICY_KEYS", |list| list.split(',').map(str::parse).collect());
    // It may be a secret key, set here by mistake.
    keys.map(Option::unwrap_or_default).map_err(|error| SettingError { value: "…".into(), ..error })
}
