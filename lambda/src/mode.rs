//! How Backstop stands between Lambda and a handler.

use backstop_engine::{Grouping, SettingError, Vars};

/// The value of `BACKSTOP_MODE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// A batch goes through as Lambda sent it, and records run alone only to learn whose fault a failure was.
    #[default]
    Auto,
    /// One record to a call.
    Record,
    /// Every record that may run, which on FIFO is the first of each group.
    Batch,
    /// Everything goes through untouched, and the log says what Backstop would have done.
    Observe,
}

impl Mode {
    /// Reads `BACKSTOP_MODE`.
    pub fn from_vars(vars: &Vars) -> Result<Self, SettingError> {
        let mode = vars.parse("BACKSTOP_MODE", |text| match text.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "record" => Ok(Self::Record),
            "batch" => Ok(Self::Batch),
            "observe" => Ok(Self::Observe),
            _ => Err("use auto, record, batch or observe".into()),
        });
        mode.map(Option::unwrap_or_default)
    }

    pub(crate) fn grouping(self) -> Grouping {
        match self {
            Self::Record => Grouping::Alone,
            Self::Batch => Grouping::Heads,
            Self::Auto | Self::Observe => Grouping::Whole,
        }
    }
}
