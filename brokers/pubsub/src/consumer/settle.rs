//! Tells Google what has become of pulled messages, and renews the leases that must go on.

use std::collections::HashMap;
use std::sync::Weak;
use std::time::Duration;

use backstop_driver::{Entries, Error, Hide, Result};
use futures_util::future::join;
use futures_util::{FutureExt, StreamExt, stream};

use super::Consumer;
use super::holdings::stale;
use super::lease::{Lane, Lease};
use crate::api::BATCH_ENTRIES;

const HEARTBEAT: Duration = Duration::from_millis(500);
const RENEWAL_LIMIT: Duration = Duration::from_secs(4);
const REQUESTS_IN_FLIGHT: usize = 16;
/// How long after its lease a message is still expected back, beyond what a retry policy adds.
const RETURN_TIME: Duration = Duration::from_secs(10);

/// By the id of the delivery.
type Answers = HashMap<String, Result<()>>;

/// What to tell Google of some messages.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Word {
    Acknowledge,
    Deadline { seconds: u64 },
}

impl Consumer {
    pub(crate) async fn hide(&self, changes: &[&Hide]) -> Entries {
        let now = self.clock.now();
        let to_tell: Vec<_> = {
            let holdings = &mut self.state.lock().holdings;
            changes.iter().map(|change| holdings.hide(change, now)).collect()
        };
        let ids: Vec<_> = to_tell.iter().flatten().flatten().cloned().collect();
        let answers = self.set_deadlines(&ids).await;
        to_tell.into_iter().map(|id| id?.and_then(|id| answers.get(&id).cloned()).unwrap_or(Ok(()))).collect()
    }

    pub(crate) async fn acknowledge(&self, receipts: &[&String]) -> Entries {
        let found: Vec<_> = {
            let holdings = &self.state.lock().holdings;
            receipts.iter().map(|receipt| holdings.id_of(receipt)).collect()
        };
        let ids: Vec<_> = found.iter().flatten().cloned().collect();
        let answers = self.tell(&ids, |_| Word::Acknowledge).await;
        let (holdings, mut attempts) = (&mut self.state.lock().holdings, self.attempts.lock());
        for (id, _) in answers.iter().filter(|(_, answer)| answer.is_ok()) {
            holdings.finish(id);
            attempts.finished(id);
        }
        let answer_for = |id: String| answers.get(&id).cloned().unwrap_or_else(|| Err(stale(&id)));
        found.into_iter().map(|id| id.and_then(answer_for)).collect()
    }

    /// Hands back what is kept in memory. What waits on Google's side goes on waiting.
    pub(crate) async fn close(&self) {
        self.stop_pulling().await;
        let ids = self.state.lock().holdings.let_go(|_| true, self.clock.now());
        // Should these fail, the leases run out instead. Tallies go first, so that they are there for their messages.
        let tallies = self.attempts.lock().take_useful();
        for ack_ids in Vec::from_iter(tallies.iter().map(String::as_str)).chunks(BATCH_ENTRIES) {
            self.api.set_deadline(&self.retries, ack_ids, 0).await;
        }
        tokio::join!(self.set_deadlines(&ids), self.acknowledge_spent_tallies());
    }

    /// One that this misses comes again.
    async fn acknowledge_spent_tallies(&self) {
        let spent = self.attempts.lock().take_spent();
        for ack_ids in Vec::from_iter(spent.iter().map(String::as_str)).chunks(BATCH_ENTRIES) {
            self.api.acknowledge(&self.retries, ack_ids).await;
        }
    }

    /// Brings Google's deadlines into line with the times until which the messages are wanted.
    pub(super) async fn set_deadlines(&self, ids: &[String]) -> Answers {
        let now = self.clock.now();
        self.tell(ids, |lease| Word::Deadline { seconds: lease.next_deadline(now) }).await
    }

    async fn tell(&self, ids: &[String], word_for: impl Fn(&Lease) -> Word) -> Answers {
        let requests = self.state.lock().holdings.requests(ids, word_for);
        let calls = requests.iter().flat_map(|((lane, word), messages)| {
            messages.chunks(BATCH_ENTRIES).map(|messages| self.call(*lane, *word, messages).boxed())
        });
        let calls: Vec<_> = calls.collect();
        stream::iter(calls).buffer_unordered(REQUESTS_IN_FLIGHT).concat().await.into_iter().collect()
    }

    /// Each of `messages` is an id and an ack id.
    async fn call(&self, lane: Lane, word: Word, messages: &[(String, String)]) -> Vec<(String, Result<()>)> {
        let ack_ids: Vec<_> = messages.iter().map(|(_, ack_id)| ack_id.as_str()).collect();
        let (subscription, asked_at) = (self.subscription(lane), self.clock.now());
        let answers = match word {
            Word::Acknowledge => self.api.acknowledge(subscription, &ack_ids).await,
            Word::Deadline { seconds } => self.api.set_deadline(subscription, &ack_ids, seconds).await,
        };
        let holdings = &mut self.state.lock().holdings;
        for ((id, ack_id), answer) in messages.iter().zip(&answers) {
            let Some(lease) = holdings.lease(id).filter(|lease| lease.ack_id == *ack_id) else { continue };
            match (word, answer) {
                (Word::Deadline { seconds }, Ok(())) => lease.granted(Duration::from_secs(seconds), asked_at),
                // The ack id has expired.
                (_, Err(Error::Invalid(_))) => lease.granted(Duration::ZERO, asked_at),
                _ => {}
            }
        }
        messages.iter().map(|(id, _)| id.clone()).zip(answers).collect()
    }
}

/// Runs for as long as the consumer lives. A renewal that fails only brings its message back early.
pub(super) async fn keep_renewing(consumer: Weak<Consumer>) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let Some(consumer) = consumer.upgrade() else { return };
        let grace = RETURN_TIME + consumer.layout.settings.longest_backoff();
        let due = consumer.state.lock().holdings.due_for_renewal(grace, consumer.clock.now());
        // One that hangs must not hold up the next, which asks again for the same leases.
        let calls = join(consumer.set_deadlines(&due), consumer.acknowledge_spent_tallies());
        tokio::time::timeout(RENEWAL_LIMIT, calls).await.ok();
    }
}
