//! One pass over a dead-letter queue: by receiving, or by browsing where its broker allows that.

mod browser;
mod hold;
mod receiver;

use backstop_driver::Entries;

use self::browser::Browser;
pub(crate) use self::hold::lease_after;
use self::receiver::Receiver;
use crate::custody::Secured;
use crate::{Coverage, DeadLetters, Letter, Result};

pub(crate) enum Reader {
    Receiving(Box<Receiver>),
    Browsing(Box<Browser>),
}

impl Reader {
    pub(crate) async fn open(queue: &DeadLetters) -> Result<Self> {
        Ok(match queue.service.broker.direct_access() {
            Some(direct) => Self::Browsing(Browser::new(queue, direct).into()),
            None => Self::Receiving(Receiver::new(queue).await?.into()),
        })
    }

    /// Opens it for a run, which no other run may share messages with.
    pub(crate) async fn exclusive(queue: &DeadLetters) -> Result<Self> {
        let mut reader = Self::open(queue).await?;
        if let Self::Browsing(browser) = &mut reader {
            browser.lock()?;
        }
        Ok(reader)
    }

    /// Messages not seen before, with those of a FIFO group in order. None at the end, after which
    /// it may be asked again.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        match self {
            Self::Receiving(receiver) => receiver.next().await,
            Self::Browsing(browser) => browser.next().await,
        }
    }

    /// Deletes messages of the last lot.
    pub(crate) async fn delete(&mut self, messages: &[Secured]) -> Entries {
        let ids: &Vec<_> = &messages.iter().map(Secured::message_id).collect();
        match self {
            Self::Receiving(receiver) => receiver.delete(ids).await,
            Self::Browsing(browser) => browser.delete(ids).await,
        }
    }

    /// Whether the queue has messages that are hidden from this reader.
    pub(crate) async fn others_remain(&self) -> Result<bool> {
        match self {
            Self::Receiving(receiver) => receiver.others_remain().await,
            Self::Browsing(_) => Ok(false),
        }
    }

    /// Shows again whatever it hid. `early` says that the caller had seen enough.
    pub(crate) async fn finish(self, early: bool) -> Coverage {
        match self {
            Self::Receiving(receiver) => receiver.finish(early).await,
            Self::Browsing(browser) => browser.finish(early),
        }
    }
}
