//! Looks at every dead letter, and leaves the queue as it was.

use std::ops::ControlFlow;
use std::sync::Arc;

use backstop_engine::Message;
use backstop_queue::Embedded;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use crate::receiver::Receiver;
use crate::{DeadLetters, Error, Letter, Result};

/// Why a scan did not see everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gap {
    /// A FIFO queue shows nothing behind the messages of a group that are held.
    FifoGroups,
    /// SQS would hide no more messages at once.
    InFlightLimit,
    /// Another reader has messages hidden, or the queue's count lags.
    Hidden,
    /// Everything that was there at the start was seen, and more keeps arriving.
    StillArriving,
    /// It was asked to stop.
    Interrupted,
}

/// How much of the queue was seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// Messages seen, each counted once.
    pub seen: u64,
    /// About how many of those that were there at the start were not seen.
    pub unseen: u64,
    /// None if it saw everything, or all that was wanted.
    pub gap: Option<Gap>,
    /// Messages that the queue would not show again at once. They return within two minutes.
    pub left_hidden: u64,
}

impl Coverage {
    /// Whether nothing was missed and nothing is left hidden.
    pub fn is_complete(&self) -> bool {
        self.gap.is_none() && self.left_hidden == 0
    }
}

impl DeadLetters {
    /// Shows each dead letter to `visit` once, until it breaks off or fails.
    ///
    /// On SQS the messages are hidden meanwhile, and shown again however the scan ends. To cut it
    /// short use [`stop`](Self::stop): if the future is dropped, they stay hidden for up to two minutes.
    pub async fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Letter) -> Result<ControlFlow<()>, E>,
    ) -> Result<Coverage, E> {
        let mut reader = Reader::looking(self).await?;
        let ended_early = async {
            while let Some(letters) = reader.next().await? {
                for letter in letters {
                    if visit(letter)?.is_break() {
                        return Ok::<_, E>(true);
                    }
                }
            }
            Ok(false)
        };
        let ended_early = ended_early.await;
        let coverage = reader.finish(!matches!(ended_early, Ok(false))).await;
        ended_early.map(|_| coverage)
    }
}

/// One pass over a queue that changes nothing.
pub(crate) enum Reader {
    Receiving(Box<Receiver>),
    Browsing(Box<Browser>),
}

impl Reader {
    pub(crate) async fn looking(queue: &DeadLetters) -> Result<Self> {
        Ok(match &queue.service.file {
            Some(file) => Self::Browsing(Browser::new(queue, file).into()),
            None => Self::Receiving(Receiver::new(queue).await?.into()),
        })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        match self {
            Self::Receiving(receiver) => receiver.next().await,
            Self::Browsing(browser) => browser.next().await,
        }
    }

    pub(crate) async fn finish(self, early: bool) -> Coverage {
        match self {
            Self::Receiving(receiver) => receiver.finish(early).await,
            Self::Browsing(browser) => {
                let gap = browser.queue.stop.is_requested().then_some(Gap::Interrupted);
                let unseen = if early || gap.is_some() { browser.queue.info.depth.total() } else { 0 };
                Coverage { seen: browser.seen, unseen: unseen.saturating_sub(browser.seen), gap, left_hidden: 0 }
            }
        }
    }
}

type Page = backstop_queue::Result<(Vec<backstop_engine::Delivery>, u64)>;

/// Reads an embedded queue without receiving, one page ahead of its caller.
pub(crate) struct Browser {
    queue: DeadLetters,
    file: Embedded,
    coming: JoinHandle<Page>,
    seen: u64,
}

impl Browser {
    fn new(queue: &DeadLetters, file: &Embedded) -> Self {
        Self { coming: Self::fetch(queue, file, 0), queue: queue.clone(), file: file.clone(), seen: 0 }
    }

    fn fetch(queue: &DeadLetters, file: &Embedded, cursor: u64) -> JoinHandle<Page> {
        let (file, id) = (file.clone(), queue.info.id.clone());
        tokio::task::spawn_blocking(move || file.browse(&id, cursor))
    }

    async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        let page = (&mut self.coming).await.map_err(|error| Error::Refused(error.to_string()))?;
        let (deliveries, cursor) = page?;
        self.coming = Self::fetch(&self.queue, &self.file, cursor);
        if deliveries.is_empty() || self.queue.stop.is_requested() {
            return Ok(None);
        }
        self.seen += deliveries.len() as u64;
        let id: Arc<str> = self.queue.info.id.as_str().into();
        Ok(Some(deliveries.into_iter().map(|delivery| Letter(Message::open(id.clone(), delivery))).collect()))
    }
}
