//! Idempotency: claim a message's work, run it, and record that it is done.

use std::convert::Infallible;

use backstop_engine::{Class, Ending, Failure, IdempotencyKey, Job, Message, Stage, Timestamp, field_of};
use futures_util::future::join_all;
use sha2::{Digest, Sha256};

use super::calls::RECORDING_TIME;
use super::{Run, log};
use crate::{Error, Handler, within};

const DONE: &str = "done";
const RECORD_TRIES: usize = 3;

struct Claim {
    key: String,
    /// Tells our claim from another instance's.
    token: String,
}

impl Run {
    pub(super) async fn call_once_only(
        &self,
        handler: &dyn Handler,
        jobs: &[Job],
        key: &IdempotencyKey,
    ) -> Option<Vec<Ending>> {
        let claims = join_all(jobs.iter().map(|job| self.claim(&job.message, key))).await;
        let ours: Vec<_> =
            jobs.iter().zip(&claims).filter(|(_, claim)| claim.is_ok()).map(|(job, _)| job.clone()).collect();
        let held: Vec<_> = claims.iter().flatten().collect();
        let mut endings = Vec::new();
        if !ours.is_empty() {
            endings = tokio::select! {
                biased;
                endings = self.call(handler, &ours, self.timetable.stop - RECORDING_TIME) => endings?,
                never = self.keep_claimed(&held) => match never {},
            };
        }
        join_all(held.iter().zip(&endings).map(|(claim, ending)| self.close(claim, *ending == Ending::Succeeded)))
            .await;
        let mut endings = endings.into_iter();
        claims.into_iter().map(|claim| claim.err().or_else(|| endings.next())).collect()
    }

    /// A claim outlives neither the invocation nor the lease, so a crash blocks no retry.
    fn claim_expiry(&self) -> Timestamp {
        self.lease.map_or(self.timetable.deadline, |lease| self.parts.clock.now() + lease)
    }

    async fn claim(&self, message: &Message, key: &IdempotencyKey) -> Result<Claim, Ending> {
        let key = store_key(message, key).map_err(Ending::Failed)?;
        // Instances restored from one snapshot share their random numbers, so the time goes in too.
        let token = format!("claimed {} {:032x}", self.parts.clock.now(), self.parts.seeds.lock().u128(..));
        let claiming = async { self.store()?.put_new(&key, &token, self.claim_expiry(), self.parts.clock.now()).await };
        match within(self.call_limit(), "the state store", claiming).await {
            Ok(Some(entry)) if entry.value == DONE => Err(Ending::Duplicate),
            // Our own token comes back when the client repeats a request.
            Ok(Some(entry)) if entry.value != token => Err(Ending::InProgress(entry.expires)),
            Ok(_) => Ok(Claim { key, token }),
            Err(error) => Err(Ending::Failed(Box::new(store_failure(&error)))),
        }
    }

    async fn keep_claimed(&self, claims: &[&Claim]) -> Infallible {
        let Some(lease) = self.lease else { return std::future::pending().await };
        loop {
            tokio::time::sleep(lease / 3).await;
            let renew = async |Claim { key, token }: &Claim| {
                self.store()?.compare_and_swap(key, Some(token), Some(token), Some(self.claim_expiry())).await
            };
            // A renewal that hangs must not keep the next from being made.
            let renewals = claims.iter().map(|claim| within(lease / 4, "the state store", renew(claim)));
            for error in join_all(renewals).await.into_iter().filter_map(Result::err) {
                log::store_failed(&self.queue.id, &error);
            }
        }
    }

    async fn close(&self, claim: &Claim, succeeded: bool) {
        let forget_at = self.parts.clock.now() + self.parts.settings.idempotency_window;
        // A claim left standing only delays a retry; a success left unrecorded could be repeated.
        for _ in 0..if succeeded { RECORD_TRIES } else { 1 } {
            let closing = async {
                match succeeded {
                    true => self.store()?.put(&claim.key, DONE, Some(forget_at)).await,
                    false => self.store()?.compare_and_swap(&claim.key, Some(&claim.token), None, None).await.map(drop),
                }
            };
            match within(self.call_limit() / 2, "the state store", closing).await {
                Ok(()) => return,
                Err(error) => log::store_failed(&self.queue.id, &error),
            }
        }
    }
}

fn store_failure(error: &Error) -> Failure {
    let failure = Failure::new("StateStoreUnavailable", error.to_string()).at(Stage::Store);
    Failure { stated_class: Some(Class::Transient), ..failure }
}

/// A hash, so that the store holds nothing of the body.
fn store_key(message: &Message, key: &IdempotencyKey) -> Result<String, Box<Failure>> {
    let field;
    let parts = match key {
        // Any producer can forge a first id. With the body beside it, that hides no other message.
        IdempotencyKey::MessageId => {
            [message.queue.as_bytes(), b"id", message.id().as_bytes(), message.content().body.as_bytes()]
        }
        IdempotencyKey::Field(path) => {
            field = field_of(message.body(), path).ok_or_else(|| {
                let text = format!("the body has no text or number at {path}, which is the idempotency key");
                Failure::new("MissingIdempotencyKey", text).at(Stage::Decode)
            })?;
            [&*message.queue, "field", path, &field].map(str::as_bytes)
        }
    };
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    Ok(format!("once#{}", hex::encode(hash.finalize())))
}
