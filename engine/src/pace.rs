//! How long the handler's recent calls took.

use std::time::Duration;

/// Each figure follows the slowest recent call, and fades as quicker ones come.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pace {
    succeeded_alone: Option<Duration>,
    succeeded_together: Option<Duration>,
    failed: Option<Duration>,
}

impl Pace {
    pub(crate) fn succeeded(&mut self, took: Duration, together: bool) {
        follow(if together { &mut self.succeeded_together } else { &mut self.succeeded_alone }, took);
    }

    pub(crate) fn failed(&mut self, took: Duration) {
        follow(&mut self.failed, took);
    }

    /// How long one healthy message takes, at most, if any has been seen.
    pub(crate) fn of_one_success(&self) -> Option<Duration> {
        self.succeeded_alone.or(self.succeeded_together)
    }

    /// The best guess at the next call. Failures say less, since many are quick.
    pub(crate) fn of_call(&self, together: bool) -> Duration {
        let success = if together { self.succeeded_together.max(self.succeeded_alone) } else { self.of_one_success() };
        success.or(self.failed).unwrap_or_default()
    }
}

fn follow(figure: &mut Option<Duration>, took: Duration) {
    let faded = figure.map(|earlier| earlier - earlier / 4);
    *figure = faded.max(Some(took));
}
