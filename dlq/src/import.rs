//! Puts an export back on a dead-letter queue.

use std::path::Path;

use backstop_engine::{Context, Outgoing};
use serde::Serialize;

use crate::{DeadLetters, Destination, Error, ExportReader, Letter, Result};

const WAVE_MESSAGES: usize = 320;
const WAVE_BYTES: usize = 16 << 20;

/// What an import did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Imported {
    /// Dead letters sent.
    pub imported: u64,
    /// Those of them that had no room for their context.
    pub without_context: u64,
}

impl DeadLetters {
    /// Sends each dead letter of an export to this queue, once the whole file has been checked.
    /// `progress` is told how many have been sent, and of how many.
    pub async fn import(&self, path: &Path, mut progress: impl FnMut(u64, u64)) -> Result<Imported> {
        let queue = Destination::as_producer(self.service.clone(), self.info.clone());
        let mut reader = ExportReader::open(path)?;
        let mut whole = Imported::default();
        while let Some((_, bare)) = next_message(&mut reader, &queue)? {
            whole.imported += 1;
            whole.without_context += u64::from(bare);
        }
        reader.0.rewind()?;

        let mut sent = 0;
        if let Some(loader) = self.service.broker.loader() {
            let messages = std::iter::from_fn(|| next_message(&mut reader, &queue).transpose());
            let mut messages = messages.map(|next| {
                sent += 1;
                progress(sent, whole.imported);
                let next = if self.is_cancelled() { Err(Error::Refused("interrupted".into())) } else { next };
                next.map(|(message, _)| message)
                    .map_err(|error| backstop_driver::Error::Invalid(format!("{error}; nothing was imported")))
            });
            loader.load(&self.info.id, None, &mut messages)?;
            return Ok(whole);
        }
        loop {
            let (mut lines, mut wave, mut bytes) = (Vec::new(), Vec::new(), 0);
            while wave.len() < WAVE_MESSAGES
                && bytes < WAVE_BYTES
                && let Some((message, _)) = next_message(&mut reader, &queue)?
            {
                bytes += message.content.size();
                lines.push(reader.0.line());
                wave.push(message);
            }
            let Some(&first) = lines.first() else { return Ok(whole) };
            if self.is_cancelled() {
                return Err(Error::Refused(format!("interrupted; only the lines before line {first} were imported")));
            }
            let results = queue.send(wave).await;
            let unsent: Vec<_> = lines
                .iter()
                .zip(&results)
                .filter(|(_, result)| **result != Some(Ok(())))
                .map(|(line, _)| line)
                .collect();
            sent += (lines.len() - unsent.len()) as u64;
            progress(sent, whole.imported);
            if let Some(error) = results.into_iter().flatten().find_map(Result::err) {
                let (total, last) = (whole.imported, reader.0.line());
                let left = match unsent.len() == lines.len() {
                    true => format!("every line from {first} on"),
                    false => format!("lines {unsent:?}, and every line after {last}"),
                };
                return Err(Error::Refused(format!("{error}\n{sent} of {total} were imported. Not imported: {left}")));
            }
        }
    }
}

/// The next message to send, and whether it goes without its context.
fn next_message(reader: &mut ExportReader, queue: &Destination) -> Result<Option<(Outgoing, bool)>> {
    let Some(letter) = reader.next().transpose()? else { return Ok(None) };
    queue.check(letter.content()).map_err(|fault| reader.0.fault(format!("the queue would refuse it: {fault}")))?;
    let attached = context_of(&letter).attach_to(letter.content(), &queue.info.limits);
    let bare = attached.is_none();
    let content = attached.unwrap_or(letter.0.delivery.content);
    let deduplication_id = queue.info.fifo.then(|| format!("import-{:032x}", fastrand::u128(..)));
    Ok(Some((Outgoing { deduplication_id, ..content.into() }, bare)))
}

/// A sender cannot set a message's id, its time or the queue that moved it, so they go in the context.
fn context_of(letter: &Letter) -> Context {
    Context {
        id: letter.id().to_owned(),
        source: letter.source().unwrap_or_default().to_owned(),
        at: letter.arrived_at(),
        sent_at: Some(letter.first_sent_at()),
        ..letter.context.as_deref().cloned().unwrap_or_default()
    }
}
