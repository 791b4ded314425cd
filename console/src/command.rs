//! The `backstop` command that does what a view does.

use std::fmt::Display;

use backstop_dlq::Filter;
use backstop_dlq::wording::shell_word;
use backstop_queue::Queue;
use serde::Serialize;

use crate::Settings;

/// A line for a POSIX shell, in which every value is one word.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Command(String);

impl Command {
    /// `subcommand` is such as `dlq audit`.
    pub(crate) fn new(subcommand: &str, settings: &Settings) -> Self {
        let program = Self("backstop".into());
        let Self(start) =
            program.option("profile", settings.flags.profile.as_ref()).option("region", settings.flags.region.as_ref());
        Self(format!("{start} {subcommand}"))
    }

    /// A `dlq` command on `queue`, whose name has no password in it.
    pub(crate) fn on(queue: &Queue, verb: &str, settings: &Settings) -> Self {
        Self::new(&format!("dlq {verb}"), settings)
            .word(&queue.name)
            .switch("is-dlq", settings.open.is_dlq)
            .switch("spend-receives", settings.open.spend_receives)
    }

    pub(crate) fn word(self, word: &str) -> Self {
        Self(format!("{} {}", self.0, shell_word(word)))
    }

    pub(crate) fn switch(self, flag: &str, is_on: bool) -> Self {
        if is_on { Self(format!("{} --{flag}", self.0)) } else { self }
    }

    pub(crate) fn option(self, flag: &str, value: Option<impl Display>) -> Self {
        let Some(value) = value.map(|value| value.to_string()) else { return self };
        // Apart, such a value would be read as another flag.
        let joint = if value.starts_with('-') { '=' } else { ' ' };
        Self(format!("{} --{flag}{joint}{}", self.0, shell_word(&value)))
    }

    pub(crate) fn filter(self, filter: &Filter) -> Self {
        filter.flags().into_iter().fold(self, |command, (flag, value)| command.option(flag, Some(value)))
    }

    pub(crate) fn journals(self, settings: &Settings) -> Self {
        self.option("journals", settings.flags.journals.as_ref())
    }
}
