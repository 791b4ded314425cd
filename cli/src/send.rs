//! `backstop send`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use backstop_driver::{Bulk, Error};
use backstop_engine::{Body, Outgoing};
use backstop_queue::{Opener, Purpose, Queue};
use serde::Serialize;

use crate::Globals;
use crate::input::{Input, Shape};
use crate::output::{Status, count, progress};
use crate::target::{EmbeddedArgs, QUEUE_HELP};

const CALL_LIMIT: Duration = Duration::from_mins(1);

/// Send messages to a queue
///
/// The whole file is checked before anything is sent.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  backstop send orders.db orders.jsonl
  backstop send orders --body '{\"id\": \"o-1\"}' --attribute tenant=acme
  backstop send kafka://localhost:9092/orders order.avro --raw --key o-1 --header schema=7
  jq -c '.[]' orders.json | backstop send orders.fifo - --group-by customer")]
pub(crate) struct Args {
    #[arg(help = QUEUE_HELP)]
    queue: String,
    /// A file with one message on each line, or - for standard input
    #[arg(required_unless_present_any = ["body", "null"], conflicts_with_all = ["body", "null"])]
    file: Option<PathBuf>,
    /// Send this one message
    #[arg(long)]
    body: Option<String>,
    /// Send the whole of FILE as one message, byte for byte
    #[arg(long, conflicts_with_all = ["body", "null"])]
    raw: bool,
    /// Send one message with a null body, such as a Kafka tombstone
    #[arg(long, conflicts_with = "body")]
    null: bool,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    embedded: EmbeddedArgs,
}

#[derive(Serialize)]
struct Sent {
    queue: String,
    sent: u64,
}

impl fmt::Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sent {} to {}", count(self.sent, "message"), self.queue)
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let target = Opener::new(&globals.aws, Purpose::Send).creating(args.embedded.options()).open(&args.queue).await?;
    let file = args.file.unwrap_or_default();
    let single = match args.body {
        Some(text) => Some(text.into()),
        None if args.null => Some(Body::NULL),
        None if args.raw => Some(Input::open(&file)?.whole(&target)?),
        None => None,
    };
    let sent = match single {
        Some(body) => send_one(&target, args.shape.message(body, &target)?).await?,
        None => send_file(&target, &file, &args.shape, false).await?.unwrap_or(0),
    };
    globals.output.print(&Sent { queue: target.name.clone(), sent })?;
    Ok(Status::Done)
}

async fn send_one(target: &Queue, message: Outgoing) -> Result<u64> {
    match target.broker.loader() {
        Some(loader) => Ok(loader.load(&target.info.id, None, &mut [Ok(message)].into_iter())?.unwrap_or(0)),
        None => send_all(target, 1, [Ok((1, message))].into_iter()).await,
    }
}

/// Returns how many were sent. With `resume`, it is None if an embedded queue is still working
/// through this same input.
pub(crate) async fn send_file(target: &Queue, path: &Path, shape: &Shape, resume: bool) -> Result<Option<u64>> {
    let input = Input::open(path)?;
    let (total, hash) = input.check(shape, target)?;
    if total == 0 {
        eprintln!("{} holds no messages.", path.display());
    }
    let messages = input.messages(shape, target)?;
    let Some(loader) = target.broker.loader() else { return send_all(target, total, messages).await.map(Some) };
    let messages = progress(Some(total)).with_message("loading").wrap_iter(messages);
    let mut messages = messages.map(|next| match next {
        Ok((_, message)) => Ok(message),
        Err(error) => Err(Error::Invalid(format!("{error:#}"))),
    });
    Ok(loader.load(&target.info.id, resume.then_some(&hash), &mut messages)?)
}

async fn send_all(target: &Queue, total: u64, messages: impl Iterator<Item = Result<(u64, Outgoing)>>) -> Result<u64> {
    let limits = target.broker.limits();
    // Requests that overlap could reorder a FIFO group.
    let requests = if target.info.fifo { 1 } else { 32 };
    let bar = progress(Some(total)).with_message("sending");
    let mut messages = messages.peekable();
    while messages.peek().is_some() {
        let (mut lines, mut wave, mut bytes) = (Vec::new(), Vec::new(), 0);
        while wave.len() < limits.batch_entries.saturating_mul(requests)
            && let Some(message) = messages.next_if(|message| {
                bytes += message.as_ref().map_or(0, |(_, message)| message.content.size());
                wave.is_empty() || bytes <= limits.batch_bytes.saturating_mul(requests)
            })
        {
            let (line, message) = message?;
            lines.push(line);
            wave.push(message);
        }
        let results = Bulk::new(&*target.broker, &target.info.id, CALL_LIMIT).send(&wave).await;
        let refused: Vec<_> =
            lines.iter().zip(&results).filter(|(_, result)| result.is_err()).map(|(line, _)| line).collect();
        bar.inc((lines.len() - refused.len()) as u64);
        if let Some(error) = results.into_iter().find_map(Result::err) {
            let (sent, last) = (bar.position(), lines[lines.len() - 1]);
            bail!("{error}\n{sent} of {total} were sent. Not sent: lines {refused:?}, and every line after {last}");
        }
    }
    Ok(bar.position())
}
