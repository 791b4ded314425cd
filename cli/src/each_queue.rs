//! Runs a command that only looks on each of many queues, so that one that fails does not hide the others.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Result, bail};
use backstop_driver::terminal::printable;
use backstop_engine::redact::strike_credentials;
use backstop_queue::printable_name;
use futures_util::{StreamExt, stream};
use serde::Serialize;

use crate::Globals;
use crate::output::Status;

/// Lambda's control plane takes only 15 requests a second from a whole account.
const AT_ONCE: usize = 3;

/// A queue that gave no report.
#[derive(Serialize)]
struct Failed {
    queue: String,
    error: String,
}

/// Prints what `look` reports on each of `queues`, in their order. As JSON, each has a line.
pub(crate) async fn report_on_each<'a, R, F>(
    queues: &'a [String],
    globals: &Globals,
    look: impl Fn(&'a str) -> F,
) -> Result<Status>
where
    R: Serialize + Display,
    F: Future<Output = Result<(R, Status)>>,
{
    let mut reports = stream::iter(queues).map(|queue| look(queue)).buffered(AT_ONCE).zip(stream::iter(queues));
    let (mut worst, mut shown, mut failed) = (Status::Done, 0, Vec::new());
    while let Some((report, queue)) = reports.next().await {
        if shown > 0 && !globals.output.json {
            writeln!(std::io::stdout())?;
        }
        shown += 1;
        match report {
            Ok((report, status)) => {
                globals.output.print(&report)?;
                if status != Status::Done {
                    worst = status;
                }
            }
            Err(error) if queues.len() == 1 => return Err(error),
            Err(error) => {
                let error = strike_credentials(&format!("{error:#}")).into_owned();
                globals.output.print(&Failed { queue: printable_name(queue), error })?;
                failed.push(printable_name(queue));
            }
        }
    }
    if !failed.is_empty() {
        bail!("{} of {shown} queues could not be read: {}", failed.len(), failed.join(", "));
    }
    Ok(worst)
}

impl Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: could not be read", printable(&self.queue))?;
        self.error.lines().try_for_each(|line| write!(f, "\n  {}", printable(line)))
    }
}
