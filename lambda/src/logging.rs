//! Logs as JSON lines.

use backstop_engine::{SettingError, Vars};
use backstop_queue::DECISION_TARGET;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// Libraries that log whole requests, bodies and all, at their lower levels.
const TALKATIVE: [&str; 5] = ["aws_", "h2", "hyper", "lambda_runtime", "rustls"];

/// Sends `tracing` events to `writer`, unless the program has installed a subscriber of its own.
///
/// `BACKSTOP_LOG` sets the level. Unset, it is `decisions` for decision lines and `info` for the rest.
pub fn init<W>(vars: &Vars, decisions: LevelFilter, writer: W) -> Result<(), SettingError>
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let level: Option<LevelFilter> =
        vars.parse("BACKSTOP_LOG", |text| text.parse().map_err(|_| "use off, error, warn, info or debug".into()))?;
    let general = level.unwrap_or(LevelFilter::INFO);
    let filter = Targets::new()
        .with_default(general)
        .with_target(DECISION_TARGET, level.unwrap_or(decisions))
        .with_targets(TALKATIVE.map(|target| (target, general.min(LevelFilter::ERROR))));
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    tracing_subscriber::registry().with(filter).with(lines.with_writer(writer)).try_init().ok();
    Ok(())
}
