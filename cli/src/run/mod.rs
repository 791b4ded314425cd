//! `backstop run`.

mod command;
mod error_text;
mod escape;
mod function;
mod http;
mod stderr;
mod summary;
mod watchdog;

use backstop_queue::{Opener, Purpose, Queue};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use backstop_driver::{Driver, Handler, Stop, Until, Worker, vars_from_env};
use backstop_engine::{Settings, Vars, parse_duration};
use backstop_host::LivePolicy;
use tempfile::NamedTempFile;
use tracing::level_filters::LevelFilter;

use self::command::CommandHandler;
use self::http::{Endpoint, HttpHandler};
use self::summary::Summary;
use crate::Globals;
use crate::input::Shape;
use crate::output::{Status, progress, stop_signal};
use crate::policy::source;
use crate::send::send_file;
use crate::target::{EmbeddedArgs, QUEUE_HELP};

/// Run a command on each message of a queue, with retries and dead letters
///
/// The command gets the body on standard input. It fails by exiting with a status other than 0,
/// and says why on standard error, as text or as a JSON error.
///
/// An embedded queue is run until it is empty, and an SQS queue until Ctrl-C or SIGTERM.
#[derive(clap::Args)]
#[command(after_help = "\
BACKSTOP_* variables set everything else. Exits with 3 if it leaves messages that it could not finish.

Examples:
  backstop run orders.db --input orders.jsonl --skip-waits -- python3 handle.py
  backstop run orders.db --input orders.jsonl --skip-waits --lambda app.handler
  backstop run https://sqs.eu-west-1.amazonaws.com/123456789012/orders --policy policy.wasm -- ./handle")]
pub(crate) struct Args {
    #[arg(help = QUEUE_HELP, default_value = "backstop.db")]
    queue: String,
    /// The handler and its arguments
    #[arg(last = true, required_unless_present_any = ["lambda", "http"], value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Post each body to this URL; a 2xx status is success
    #[arg(long, value_name = "URL", conflicts_with_all = ["lambda", "command"])]
    http: Option<String>,
    /// Run a Python or Node Lambda handler, such as app.handler; COMMAND, if given, is its runtime
    #[arg(long, value_name = "HANDLER", conflicts_with = "concurrency")]
    pub(crate) lambda: Option<String>,
    /// Give the Lambda handler batches of this size, as its mapping and the wrapper would [default: one record to a call]
    #[arg(long, value_name = "COUNT", requires = "lambda", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    batch_size: Option<u16>,
    /// First send this file, one message on each line; - is standard input
    #[arg(long, short, value_name = "FILE")]
    input: Option<PathBuf>,
    /// A .wasm file, a rules file or an s3:// URL [default: BACKSTOP_POLICY, or the stock policy]
    #[arg(long)]
    policy: Option<String>,
    /// Move an embedded queue's clock past each wait, so that a trial takes seconds
    #[arg(long, conflicts_with = "follow")]
    skip_waits: bool,
    /// Keep waiting for messages when an embedded queue is empty
    #[arg(long, conflicts_with = "until_empty")]
    follow: bool,
    /// Stop when an SQS queue is empty
    #[arg(long)]
    until_empty: bool,
    /// Most commands at once [default: BACKSTOP_CONCURRENCY, or 10]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=500))]
    concurrency: Option<u16>,
    /// Kill a command after this long [default: BACKSTOP_HANDLER_TIMEOUT, or 15m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Log each decision to standard error, as a worker on SQS always does
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    embedded: EmbeddedArgs,
}

/// A handler made of other processes.
#[async_trait]
trait Work: Handler {
    /// Stops waiting for anything but the calls that are running.
    fn wind_down(&self) {}

    fn kill_all(&self) {}

    /// Ends if it can handle no more.
    async fn broken(&self) -> anyhow::Error {
        std::future::pending().await
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let vars = vars_from_env();
    let endpoint = args.http.as_deref().map(Endpoint::parse).transpose()?;
    let mut settings = settings(&args, endpoint.as_ref(), &vars)?;
    let handler: Arc<dyn Work> = match (endpoint, &args.lambda) {
        (Some(endpoint), _) => {
            let timeout = settings.handler_timeout.unwrap_or_default();
            // The handler times each request itself. A call may wait for the server, post, and do both again.
            settings.handler_timeout = Some(timeout.saturating_add(http::PATIENCE * 2).saturating_mul(2));
            Arc::new(HttpHandler::new(endpoint, timeout)?)
        }
        (None, Some(name)) => Arc::new(
            function::start(
                name,
                &args.command,
                args.batch_size.map(Into::into),
                &settings,
                &vars,
                globals.output.json,
            )
            .await?,
        ),
        (None, None) => Arc::new(CommandHandler::new(&args.command, globals.output.json)?),
    };
    let built = built_from_rules(args.policy.as_deref())?;
    let location = built.as_ref().map_or(args.policy.as_deref(), |file| file.path().to_str());
    let policy = LivePolicy::with_location(location, globals.aws.clone())?;
    let policy_version = policy.check().await.context("cannot use the policy")?;
    if args.input.is_none() && !args.follow {
        // Nothing could fill a new queue, so its name is a mistake.
        Queue::open(&args.queue, &globals.aws).await?;
    }
    let opener = Opener::new(&globals.aws, Purpose::Consume).settings(settings.clone());
    let target = opener.creating(args.embedded.options()).open(&args.queue).await?;
    if let Some(timeline) = target.broker.timeline() {
        timeline.join_consumers(args.skip_waits)?;
    }
    let until = match (target.broker.timeline(), args.follow, args.until_empty) {
        (None, ..) if args.skip_waits => bail!("--skip-waits needs an embedded queue: no other's clock can be moved"),
        (None, _, true) => Until::Empty,
        (None, ..) | (_, true, _) => Until::Stopped,
        (Some(timeline), ..) => Until::Drained { timeline, skip_waits: args.skip_waits },
    };
    let mut driver = Driver::builder(target.broker.clone(), Arc::new(policy)).clock(target.clock());
    if settings.needs_store() {
        driver = driver.store(target.store(&vars).await?);
    }
    let decisions =
        if args.verbose || target.broker.timeline().is_none() { LevelFilter::INFO } else { LevelFilter::ERROR };
    backstop_lambda::logging::init(&vars, decisions, std::io::stderr)?;

    let mut loaded = 0;
    if let Some(path) = &args.input {
        match send_file(&target, path, &args.shape, true).await? {
            Some(count) => loaded = count,
            None => eprintln!("Resuming: {} is already loaded, and the queue is not empty yet.", path.display()),
        }
    }

    let endless = matches!(until, Until::Stopped);
    let bar = progress((!endless).then(|| target.info.depth.total() + loaded));
    let mut summary = Summary::new(&target.name, policy_version, loaded, target.clock());
    let signal = stop_signal()?;
    let mut broken = None;
    let stop = async {
        tokio::select! {
            () = signal => {}
            error = handler.broken() => {
                broken = Some(error);
                return;
            }
        }
        handler.wind_down();
        bar.suspend(|| eprintln!("Stopping when the running commands end. Signal again to kill them."));
        tokio::spawn(kill_on_second_signal(handler.clone()));
    };
    let worker = Worker {
        driver: driver.settings(settings).build(),
        queue: target.info.clone(),
        handler: handler.clone(),
        until,
    };
    let stopped = worker
        .run(stop, |report| {
            summary.add(report);
            bar.set_position(summary.finished());
            bar.set_message(summary.so_far());
        })
        .await?;
    bar.finish_and_clear();

    summary.close(&target, stopped).await;
    globals.output.print(&summary)?;
    if let Some(error) = broken {
        return Err(error);
    }
    Ok(match stopped {
        Stop::Empty => Status::Done,
        Stop::Asked if endless => Status::Done,
        Stop::Asked => Status::Interrupted,
        Stop::Outage => Status::NeedsAttention,
    })
}

/// A rules file is built once, into a file that lasts as long as the run.
fn built_from_rules(policy: Option<&str>) -> Result<Option<NamedTempFile>> {
    let Some(rules) = policy.map(Path::new).filter(|path| source::is_rules(path)) else { return Ok(None) };
    let file = NamedTempFile::new()?;
    std::fs::write(&file, source::from_rules(rules)?)?;
    Ok(Some(file))
}

fn settings(args: &Args, endpoint: Option<&Endpoint>, vars: &Vars) -> Result<Settings> {
    let mut settings = Settings::default();
    settings.consumer_version = endpoint
        .map(Endpoint::to_string)
        .or(args.lambda.clone())
        .unwrap_or_else(|| args.command[0].to_string_lossy().into_owned());
    settings.handler_timeout = Some(Duration::from_mins(15));
    let mut settings = settings.overridden_by(vars)?;
    settings.concurrency = args.concurrency.map_or(settings.concurrency, Into::into);
    if args.lambda.is_some() {
        // Like one instance on Lambda, a runtime takes one event at a time.
        settings.concurrency = 1;
    }
    settings.handler_timeout = args.timeout.or(settings.handler_timeout);
    Ok(settings)
}

/// Their messages come back when their leases run out.
async fn kill_on_second_signal(handler: Arc<dyn Work>) -> Result<()> {
    stop_signal()?.await;
    handler.kill_all();
    std::process::exit(Status::Interrupted as i32)
}
