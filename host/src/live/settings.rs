//! The `BACKSTOP_POLICY*` settings.

use std::path::Path;
use std::time::Duration;

use backstop_engine::parse_duration;
use backstop_queue::Clock;

use crate::{LoadError, Location, PublicKey};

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

/// How a [`LivePolicy`](crate::LivePolicy) finds and guards its policy.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `BACKSTOP_POLICY`: the policy that decides.
    pub policy: Source,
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
    /// `AWS_LAMBDA_FUNCTION_MEMORY_SIZE`: a policy too large to compile in this many MB is refused.
    pub function_mb: Option<usize>,
    /// Times the checks.
    pub clock: Clock,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Source::Stock,
            fallback: None,
            shadow: None,
            keys: Vec::new(),
            refresh: Duration::from_secs(20),
            timeout: Duration::from_secs(2),
            function_mb: None,
            clock: Clock::default(),
        }
    }
}

impl Settings {
    /// Reads the variables that `lookup` gives. An empty one counts as unset.
    pub fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, LoadError> {
        let get = |name: &str| lookup(name).filter(|value| !value.trim().is_empty());
        let source = |name| parse(name, get(name), str::parse::<Source>);
        let span = |name| parse(name, get(name), parse_duration);
        let keys = |list: &str| list.split([',', ' ', '\n']).filter(|key| !key.is_empty()).map(str::parse).collect();
        let packaged = || {
            let path = Path::new(&get("LAMBDA_TASK_ROOT")?).join("policy.wasm");
            path.exists().then_some(Source::At(Location::File(path)))
        };

        let defaults = Self::default();
        let policy = source("BACKSTOP_POLICY")?.unwrap_or_default();
        let in_s3 = matches!(policy, Source::At(Location::S3 { .. }));
        let keys: Option<Vec<_>> = parse("BACKSTOP_POLICY_KEYS", get("BACKSTOP_POLICY_KEYS"), keys)?;
        if keys.as_ref().is_some_and(Vec::is_empty) {
            return Err(LoadError::Setting("BACKSTOP_POLICY_KEYS holds no key; give one or unset it".into()));
        }
        Ok(Self {
            policy,
            fallback: source("BACKSTOP_POLICY_FALLBACK")?.or_else(|| in_s3.then(packaged)?),
            shadow: source("BACKSTOP_POLICY_SHADOW")?,
            keys: keys.unwrap_or_default(),
            refresh: span("BACKSTOP_POLICY_REFRESH")?.unwrap_or(defaults.refresh),
            timeout: span("BACKSTOP_POLICY_TIMEOUT")?.unwrap_or(defaults.timeout),
            function_mb: get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").and_then(|size| size.parse().ok()),
            clock: defaults.clock,
        })
    }
}

fn parse<T, E: std::fmt::Display>(
    name: &str,
    value: Option<String>,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, LoadError> {
    value.map(|value| read(&value).map_err(|why| LoadError::Setting(format!("{name}: {why}")))).transpose()
}
