//! What a decision's line may say of one message.

use std::hash::{DefaultHasher, Hash, Hasher};

use backstop_engine::redact::{Mask, strike_credentials};
use backstop_engine::{Cause, Context, Failure, JudgedFailure, Message};

pub(super) struct Loggable<'a> {
    message: &'a Message,
    mask: Mask<'a>,
    /// Whether the operator lets logs hold the message. Credentials in errors go even so.
    log_bodies: bool,
}

impl<'a> Loggable<'a> {
    pub(super) fn new(message: &'a Message, log_bodies: bool) -> Self {
        Self { message, mask: Mask::new(message.content()), log_bodies }
    }

    pub(super) fn id(&self) -> &str {
        self.message.id_for_logs()
    }

    /// Tells groups apart. A group is often someone's address or account, so the tag is too short
    /// to be traced back by trying them all.
    pub(super) fn group_tag(&self) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        self.message.content().group.as_ref()?.hash(&mut hasher);
        Some(format!("{:04x}", hasher.finish() as u16))
    }

    pub(super) fn cause(&self, failure: &Failure) -> Cause {
        Cause::masked_by(failure, &self.mask)
    }

    pub(super) fn failure(&self, failure: &Failure) -> Failure {
        if !self.log_bodies {
            return self.mask.failure(failure);
        }
        let mut whole = failure.clone();
        whole.stack.clear();
        whole.strike_credentials();
        whole
    }

    pub(super) fn problem(&self, problem: &str) -> String {
        if self.log_bodies { strike_credentials(problem).into_owned() } else { self.mask.problem(problem) }
    }

    /// A context that was not sent. Some of its texts were carried over, and a producer can forge those.
    pub(super) fn context(&self, context: &Context, judgement: Option<&JudgedFailure>) -> Context {
        let mut logged = context.clone();
        logged.id = self.id().to_owned();
        logged.error = context.error.as_ref().map(|error| self.failure(error));
        if judgement.is_none() {
            (logged.rule, logged.policy) = (self.mask.text(&context.rule), self.mask.text(&context.policy));
        }
        logged.follows = logged.follows.filter(|id| self.message.could_be_id(id));
        logged.run = logged.run.map(|run| self.mask.text(&run));
        logged.trace_id = logged.trace_id.filter(|id| is_trace_id(id));
        logged
    }
}

/// X-Ray's are a version, a time and a random number.
pub(super) fn is_trace_id(id: &str) -> bool {
    id.split('-').map(str::len).eq([1, 8, 24]) && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}
