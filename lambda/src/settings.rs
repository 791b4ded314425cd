//! Refuses a setting that is misspelt, or that the program which is given it cannot honour.

use backstop_engine::{SettingError, Settings, Vars};
use tracing::level_filters::LevelFilter;

use crate::adapter::Adapter;
use crate::mode::Mode;
use crate::{Error, logging};

/// A program that runs a handler, or plays one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// A function that is built with this crate.
    RustFunction,
    /// `backstop-wrap`.
    Wrapper,
    /// `backstop run --lambda`.
    LocalFunction,
    /// `backstop run` with a command or `--http`, or a Rust worker.
    Worker,
    /// `backstop simulate`.
    Simulation,
}

impl Program {
    /// Fails if `vars` holds a misspelt setting, or one that this program would have to ignore.
    ///
    /// ```
    /// # use backstop_engine::Vars;
    /// # use backstop_lambda::settings::Program;
    /// let vars = Vars::from_iter([("BACKSTOP_PAUSE_AFTER", "5m")]);
    /// assert!(Program::Wrapper.admit(&vars).is_ok());
    /// assert!(Program::Worker.admit(&vars).is_err());
    /// ```
    pub fn admit(self, vars: &Vars) -> Result<(), Error> {
        vars.refuse_misspelt()?;
        self.admit_mode(vars)?;
        self.admit_concurrency(vars)?;
        self.admit_error_hook(vars)?;
        self.admit_next_wrapper(vars)?;
        self.admit_pausing(vars)?;
        if vars.switch("BACKSTOP_AUTO_REDRIVE")? == Some(true) && !matches!(self, Self::Worker | Self::LocalFunction) {
            refuse(vars, "BACKSTOP_AUTO_REDRIVE", "only a worker redrives; on Lambda, deploy the redrive function")?;
        }
        Ok(self.admit_metrics(vars)?)
    }

    /// [`admit`](Self::admit), with a warning in the log for each name that Backstop does not know.
    pub(crate) fn start_with(self, vars: &Vars) -> Result<(), Error> {
        warn_of_unknown_names(vars);
        self.admit(vars)
    }

    /// Goes through a function's start with `vars`, and fails as that would. It calls no service.
    ///
    /// This is for tools: it silences the logs of a process that has not set them up yet.
    pub fn rehearse(self, vars: &Vars) -> Result<(), Error> {
        logging::init(vars, LevelFilter::OFF, std::io::sink)?;
        self.admit(vars)?;
        Adapter::from_vars(Settings::default(), vars, |driver| driver).map(drop)
    }

    fn is_on_lambda(self) -> bool {
        matches!(self, Self::RustFunction | Self::Wrapper)
    }

    fn has_a_runtime(self) -> bool {
        matches!(self, Self::Wrapper | Self::LocalFunction)
    }

    fn admit_mode(self, vars: &Vars) -> Result<(), SettingError> {
        let cure = match Mode::from_vars(vars)? {
            Mode::Batch if !self.has_a_runtime() => "this handler takes one message at a time; use auto, or unset it",
            Mode::Observe if !self.is_on_lambda() => "only a function on Lambda can observe; unset it here",
            _ => return Ok(()),
        };
        refuse(vars, "BACKSTOP_MODE", cure)
    }

    fn admit_concurrency(self, vars: &Vars) -> Result<(), SettingError> {
        if self == Self::Wrapper && vars.text("BACKSTOP_CONCURRENCY") != Some("1") {
            refuse(vars, "BACKSTOP_CONCURRENCY", "a wrapped handler takes one call at a time; unset it")?;
        }
        Ok(())
    }

    fn admit_error_hook(self, vars: &Vars) -> Result<(), SettingError> {
        const NAME: &str = "BACKSTOP_ERROR_HOOK";
        if vars.switch(NAME)? == Some(true) && !self.has_a_runtime() {
            refuse(vars, NAME, "only a wrapped handler has a runtime to hook; unset it here")?;
        }
        Ok(())
    }

    fn admit_next_wrapper(self, vars: &Vars) -> Result<(), SettingError> {
        const NAME: &str = "BACKSTOP_NEXT_WRAPPER";
        match self {
            Self::Wrapper if vars.text(NAME).is_some_and(is_the_wrapper) => {
                refuse(vars, NAME, "Backstop would start itself without end; name the other wrapper, or unset it")
            }
            Self::Wrapper => Ok(()),
            _ => refuse(vars, NAME, "only backstop-wrap starts a next wrapper; unset it here"),
        }
    }

    fn admit_pausing(self, vars: &Vars) -> Result<(), SettingError> {
        const NAME: &str = "BACKSTOP_PAUSE_AFTER";
        if !self.is_on_lambda() {
            refuse(vars, NAME, "only a function on Lambda has a mapping to pause; unset it here")?;
        }
        if vars.switch("BACKSTOP_GUARD")? == Some(false) {
            refuse(vars, NAME, "it is the breaker that pauses, and BACKSTOP_GUARD turns that off; unset one of them")?;
        }
        Ok(())
    }

    fn admit_metrics(self, vars: &Vars) -> Result<(), SettingError> {
        const CURE: &str = "only a function on Lambda writes CloudWatch metrics; unset it here. A worker serves its own with --metrics";
        match vars.switch("BACKSTOP_METRICS")? {
            _ if self.is_on_lambda() => Ok(()),
            Some(false) => Ok(()),
            Some(true) => refuse(vars, "BACKSTOP_METRICS", CURE),
            None => refuse(vars, "BACKSTOP_METRICS_NAMESPACE", CURE),
        }
    }
}

/// Logs each `BACKSTOP_*` name that Backstop does not know.
pub fn warn_of_unknown_names(vars: &Vars) {
    for name in vars.unknown_names() {
        tracing::warn!(event = "unknown_setting", name, "this is no setting of Backstop's, and has no effect");
    }
}

/// Whether `path` names Backstop's own wrapper.
pub fn is_the_wrapper(path: &str) -> bool {
    std::path::Path::new(path).ends_with("backstop-wrap")
}

/// Fails with `cure` if the variable is set at all.
fn refuse(vars: &Vars, name: &'static str, cure: &str) -> Result<(), SettingError> {
    vars.parse::<()>(name, |_| Err(cure.into())).map(drop)
}
