//! One pass over a dead-letter queue: by its broker's own reader, or else by receiving.

mod hold;
mod receiver;

use backstop_driver::{DeadLetterReader, Entries, ReadOptions};

pub(crate) use self::hold::lease_after;
use self::receiver::Receiver;
use crate::custody::Secured;
use crate::{Coverage, DeadLetters, Gap, Letter, Result};

pub(crate) struct Reader {
    queue: DeadLetters,
    way: Way,
}

enum Way {
    Receiving(Box<Receiver>),
    BrokersOwn(Box<dyn DeadLetterReader>),
}

impl Reader {
    pub(crate) async fn open(queue: &DeadLetters) -> Result<Self> {
        Self::new(queue, false).await
    }

    /// Opens it for a run, which no other run may share messages with.
    pub(crate) async fn exclusive(queue: &DeadLetters) -> Result<Self> {
        Self::new(queue, true).await
    }

    async fn new(queue: &DeadLetters, exclusive: bool) -> Result<Self> {
        let how = ReadOptions { exclusive, spend_receives: queue.spend_receives };
        let way = match queue.service.broker.dead_letter_reader(&queue.info.id, how).await? {
            Some(reader) => Way::BrokersOwn(reader),
            None => Way::Receiving(Receiver::new(queue).await?.into()),
        };
        Ok(Self { queue: queue.clone(), way })
    }

    /// Messages not seen before, with those of a FIFO group in order. None at the end, after which
    /// it may be asked again.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Letter>>> {
        match &mut self.way {
            _ if self.queue.is_cancelled() => Ok(None),
            Way::Receiving(receiver) => receiver.next().await,
            Way::BrokersOwn(reader) => Ok(reader.next().await?.map(|page| page.into_iter().map(Letter).collect())),
        }
    }

    /// Deletes messages of the last lot.
    pub(crate) async fn delete(&mut self, messages: &[Secured]) -> Entries {
        let ids: &Vec<_> = &messages.iter().map(Secured::message_id).collect();
        match &mut self.way {
            Way::Receiving(receiver) => receiver.delete(ids).await,
            Way::BrokersOwn(reader) => reader.remove(ids).await,
        }
    }

    /// Whether what it has read is kept from other readers.
    pub(crate) fn holds_messages(&self) -> bool {
        match &self.way {
            Way::Receiving(_) => true,
            Way::BrokersOwn(reader) => reader.holds_messages(),
        }
    }

    /// Whether the queue has messages that are hidden from this reader.
    pub(crate) async fn others_remain(&self) -> Result<bool> {
        match &self.way {
            Way::Receiving(receiver) => receiver.others_remain().await,
            Way::BrokersOwn(_) => Ok(false),
        }
    }

    /// Shows again whatever it hid. `early` says that the caller had seen enough.
    pub(crate) async fn finish(self, early: bool) -> Coverage {
        let interrupted = self.queue.is_cancelled();
        let coverage = match self.way {
            Way::Receiving(receiver) => receiver.finish(early || interrupted).await,
            Way::BrokersOwn(reader) => reader.finish(early || interrupted).await,
        };
        if interrupted { Coverage { gap: Some(Gap::Interrupted), ..coverage } } else { coverage }
    }
}
