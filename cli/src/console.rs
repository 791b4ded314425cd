//! `backstop console`.

use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use backstop_console::{Console, Flags, Settings};
use backstop_engine::parse_duration;
use backstop_host::Source;
use backstop_queue::{Opener, Purpose};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::Globals;
use crate::dlq::{JournalArgs, RiskArgs, stop_on_signal};
use crate::output::Status;
use crate::policy::source;

/// Browse and replay dead letters in a web browser
///
/// It listens on loopback, and prints an address with the token that lets you in. It reads a dead-letter
/// queue only when you ask it to. Ctrl-C stops it, and any replay that it is making.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  backstop console orders payments
  backstop console orders.db --read-only --no-open --port 8720")]
pub(crate) struct Args {
    /// Queues or their dead-letter queues, each named as for `backstop dlq`
    #[arg(required = true, value_name = "QUEUE")]
    queues: Vec<String>,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    /// Refuse every change
    #[arg(long)]
    read_only: bool,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// The policy to compare drafted rules with [default: BACKSTOP_POLICY, or the stock policy]
    #[arg(long)]
    policy: Option<Source>,
    /// The folder in which deleted messages are saved [default: ~/.local/state/backstop/deleted]
    #[arg(long, value_name = "FOLDER")]
    exports: Option<PathBuf>,
    #[command(flatten)]
    journals: JournalArgs,
    /// The consumers' idempotency window, for messages whose context does not give it
    #[arg(long, value_name = "TIME", env = "BACKSTOP_IDEMPOTENCY_WINDOW", value_parser = parse_duration)]
    idempotency_window: Option<Duration>,
    #[command(flatten)]
    risks: RiskArgs,
}

#[derive(Serialize)]
struct Listening {
    url: String,
}

impl fmt::Display for Listening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let opener = Opener::new(&globals.aws, if args.read_only { Purpose::Look } else { Purpose::Replay });
    let mut queues = Vec::new();
    for name in &args.queues {
        queues.push(opener.open(name).await?);
    }
    let mut settings = Settings::new()?;
    settings.read_only = args.read_only;
    settings.open = args.risks.options();
    settings.journals = args.journals.open(queues[0].aws())?;
    settings.exports = args.exports.unwrap_or(settings.exports);
    settings.policy = source::given_or_configured(args.policy.as_ref(), &globals.aws).await?.policy;
    settings.idempotency_window = args.idempotency_window;
    settings.flags = Flags {
        profile: globals.profile.clone(),
        region: globals.region.clone(),
        journals: args.journals.given().map(|place| place.display().to_string()),
        policy: args.policy.map(|policy| policy.to_string()),
    };

    let console = Console::bind(queues, settings, args.port.unwrap_or(0)).await?;
    let stop = stop_on_signal()?;
    globals.output.print(&Listening { url: console.url() })?;
    eprintln!("The console is at that address, whose token is as good as your credentials. Ctrl-C stops it.");
    let _redirect = match args.no_open {
        true => None,
        false => open_browser(&console.url()).inspect_err(|error| eprintln!("No browser was opened: {error}")).ok(),
    };
    console.serve(stop.cancelled()).await?;
    Ok(Status::Done)
}

/// Any user can read a process's arguments, so the browser is given a private file that leads to the address.
fn open_browser(url: &str) -> std::io::Result<NamedTempFile> {
    let mut page = tempfile::Builder::new().prefix("backstop-console-").suffix(".html").tempfile()?;
    write!(page, r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}"><title>Backstop</title>"#)?;
    let mut opener = tokio::process::Command::new(if cfg!(target_os = "macos") { "open" } else { "xdg-open" });
    // In a group of its own, a browser that this starts outlives Ctrl-C.
    opener
        .arg(page.path())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok(page)
}
