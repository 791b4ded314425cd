//! The QUEUE argument: an SQS URL, ARN or name, or an embedded queue's file.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use backstop_engine::{QueueInfo, Vars, parse_duration};
use backstop_queue::{Aws, Broker, Clock, DynamoStore, Embedded, QueueOptions, Sqs, Store};

/// The help for a QUEUE argument.
pub(crate) const QUEUE_HELP: &str = "An SQS queue's URL, ARN or name, or an embedded queue: FILE.db, or FILE.db#NAME";

/// Settings for an embedded queue that a command may create.
#[derive(clap::Args)]
#[command(next_help_heading = "Embedded queue")]
pub(crate) struct EmbeddedArgs {
    /// Keep order within each group
    #[arg(long)]
    fifo: bool,
    /// Deliveries before the queue itself dead-letters a message [default: 10]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_receives: Option<u32>,
    /// How long a receive hides a message [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    visibility: Option<std::time::Duration>,
}

/// A queue that exists.
pub(crate) struct Target {
    pub(crate) broker: Arc<dyn Broker>,
    /// As it was when opened.
    pub(crate) info: QueueInfo,
    /// The file, unless this is SQS.
    pub(crate) embedded: Option<Embedded>,
}

impl Target {
    pub(crate) async fn open(queue: &str, aws: &Aws) -> Result<Self> {
        let Some((path, name)) = embedded_parts(queue) else {
            let broker = Arc::new(Sqs::new(aws.clone()));
            let info = broker.describe(queue).await;
            let info = info
                .with_context(|| format!("cannot open the SQS queue {queue} (an embedded queue's name ends in .db)"))?;
            return Ok(Self { broker, info, embedded: None });
        };
        let file = Embedded::open(path)?;
        let name = name
            .map(Into::into)
            .or(file.queues()?.into_iter().next())
            .with_context(|| format!("{queue} has no queue"))?;
        Self::in_file(file, &name).await
    }

    /// Like `open`, but it creates an embedded queue that is not there.
    pub(crate) async fn open_or_create(queue: &str, args: &EmbeddedArgs, aws: &Aws) -> Result<Self> {
        let options = QueueOptions { fifo: args.fifo, visibility: args.visibility, max_receives: args.max_receives };
        let Some((path, name)) = embedded_parts(queue) else {
            if options != QueueOptions::default() {
                bail!(
                    "--fifo, --max-receives and --visibility set up an embedded queue; {queue} has its own settings in SQS"
                );
            }
            return Self::open(queue, aws).await;
        };
        let file = Embedded::create(path)?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = name.map(Into::into).or(file.queues()?.into_iter().next()).unwrap_or(stem);
        file.ensure_queue(&name, options)?;
        Self::in_file(file, &name).await
    }

    async fn in_file(file: Embedded, name: &str) -> Result<Self> {
        Ok(Self { info: file.describe(name).await?, broker: Arc::new(file.clone()), embedded: Some(file) })
    }

    pub(crate) fn clock(&self) -> Clock {
        self.embedded.as_ref().map(Embedded::clock).unwrap_or_default()
    }

    /// `aws`, in the region of this queue.
    pub(crate) async fn regional(&self, aws: &Aws) -> Aws {
        let Some(region) = self.info.id.split(':').nth(3).filter(|_| self.embedded.is_none()) else {
            return aws.clone();
        };
        Aws::from_config(aws.config().await.to_builder().region(aws_config::Region::new(region.to_owned())).build())
    }

    /// Where idempotency records and parked keys are kept.
    pub(crate) fn store(&self, vars: &Vars, aws: &Aws) -> Result<Arc<dyn Store>> {
        if let Some(file) = &self.embedded {
            return Ok(Arc::new(file.clone()));
        }
        let table = vars.text(DynamoStore::TABLE_VARIABLE).ok_or(backstop_lambda::Error::NoStateTable)?;
        Ok(Arc::new(DynamoStore::new(aws.clone(), table)))
    }

    /// Its dead-letter queue, as it is now.
    pub(crate) async fn dead_letter_queue(&self) -> Option<backstop_queue::Result<QueueInfo>> {
        Some(self.broker.describe(&self.info.redrive.as_ref()?.target).await)
    }
}

/// The file and the queue within it, unless `queue` is on SQS, whose names have no such endings.
fn embedded_parts(queue: &str) -> Option<(&Path, Option<&str>)> {
    let is_file = |path: &str| {
        let extension = Path::new(path).extension().unwrap_or_default();
        !path.contains("://") && ["db", "sqlite", "sqlite3"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    match queue.rsplit_once('#') {
        _ if is_file(queue) => Some((Path::new(queue), None)),
        Some((path, name)) if is_file(path) => Some((Path::new(path), Some(name).filter(|name| !name.is_empty()))),
        _ => None,
    }
}
