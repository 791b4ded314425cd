//! A second policy that is asked after the live one, on its own thread, and changes nothing.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, channel, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use backstop_engine::redact::Mask;
use backstop_engine::{Case, PolicyAnswer};
use parking_lot::Mutex;

use super::News;
use super::slot::Slot;
use super::timed::TimedSession;
use crate::{Answer, Fault};

/// Batches that may wait for a slow shadow. Later ones are skipped, since each holds its bodies.
const BACKLOG: usize = 8;
/// How long the shadow may take to load before a batch is skipped, and to finish when the consumer stops.
const GRACE: Duration = Duration::from_secs(2);

type Decided = Vec<(Case, PolicyAnswer)>;

pub(super) struct Shadow {
    slot: Arc<Slot>,
    news: Arc<News>,
    /// How long it may take over one batch, as the live policy may.
    timeout: Duration,
    worker: OnceLock<Worker>,
}

struct Worker {
    batches: SyncSender<Decided>,
    /// Disconnects when the thread ends.
    ended: Mutex<Receiver<()>>,
}

impl Shadow {
    pub(super) fn new(slot: Slot, news: &Arc<News>, timeout: Duration) -> Self {
        Self { slot: slot.into(), news: news.clone(), timeout, worker: OnceLock::new() }
    }

    pub(super) fn slot(&self) -> &Slot {
        &self.slot
    }

    /// Queues a batch's decisions for comparison, and returns at once.
    pub(super) fn compare(&self, decided: Decided) {
        if self.worker.get_or_init(|| self.start()).batches.try_send(decided).is_err() {
            tracing::info!(event = "shadow_skipped", "the shadow policy is behind, and skips a batch");
        }
    }

    fn start(&self) -> Worker {
        let (batches, queued) = sync_channel::<Decided>(BACKLOG);
        let (running, ended) = channel();
        let (slot, news, timeout) = (self.slot.clone(), self.news.clone(), self.timeout);
        let work = move || -> std::io::Result<()> {
            let _running = running;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
            for decided in queued {
                if let Some(policy) = runtime.block_on(slot.policy(GRACE)) {
                    runtime.block_on(log_disagreements(TimedSession::new(policy, timeout), &decided, &news));
                }
            }
            Ok(())
        };
        if let Err(error) = std::thread::Builder::new().name("backstop-shadow".into()).spawn(work) {
            tracing::error!(event = "policy_load_failed", role = "shadow", %error, "cannot start the shadow policy");
        }
        Worker { batches, ended: ended.into() }
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        let Some(Worker { batches, ended }) = self.worker.take() else { return };
        drop(batches);
        if ended.into_inner().recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
            tracing::info!(event = "shadow_skipped", "the shadow policy did not finish its last batches");
        }
    }
}

async fn log_disagreements(mut session: TimedSession, decided: &Decided, news: &News) {
    let mut disagreements = 0;
    for (case, in_force) in decided {
        let answer = session.classify(case).await;
        // That is no disagreement: Lambda may have frozen the function in the middle of the call.
        if answer == Err(Fault::TooSlow) {
            tracing::warn!(
                event = "shadow_skipped",
                "the shadow policy ran out of time, and skips the rest of a batch"
            );
            break;
        }
        let mask = Mask::new(case.message.content());
        let live = Answer::of(in_force.verdict.clone());
        let shadow = Answer::of(answer.map_err(|fault| mask.problem(&fault.to_string())));
        if !live.same_effect(&shadow) {
            tracing::info!(
                event = "shadow_disagreed",
                id = case.message.id_for_logs(),
                queue = &*case.message.queue,
                error_type = mask.label(&case.failure.error_type),
                attempt = case.history.attempts,
                policy = &*in_force.policy,
                verdict = %live,
                shadow_policy = &*session.policy().version(),
                shadow_verdict = %shadow,
                "the shadow policy would have decided otherwise"
            );
            disagreements += 1;
        }
    }
    news.lock().shadow_disagreements += disagreements;
}
