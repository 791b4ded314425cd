//! Calls as tests see them, and what can go wrong with one.

use std::time::Duration;

use backstop_driver::{Error, Hide, Receive};
use backstop_engine::{Outgoing, Timestamp};
use serde::Serialize;

/// A kind of call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `GetQueueAttributes`.
    Describe,
    /// `ReceiveMessage`.
    Receive,
    /// `SendMessageBatch`.
    Send,
    /// `ChangeMessageVisibilityBatch`.
    Hide,
    /// `DeleteMessageBatch`.
    Delete,
}

/// What a call asked for. A receipt starts with its message's id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// A queue's settings.
    Describe,
    /// Messages.
    Receive(Receive),
    /// To send these.
    Send(Vec<Outgoing>),
    /// To make these changes.
    Hide(Vec<Hide>),
    /// To delete by these receipts.
    Delete(Vec<String>),
}

/// One call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// Its kind.
    pub op: Op,
    /// The queue's name.
    pub queue: String,
    /// When it was made.
    pub at: Timestamp,
    /// What it asked for.
    pub request: Request,
}

/// What goes wrong with a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It fails, with no effect.
    Refuse(Error),
    /// It never answers, and has no effect.
    Hang,
    /// It takes effect, but the caller gets [`Error::Unavailable`].
    DropAnswer,
    /// It takes effect, and never answers.
    HangAfter,
    /// The entries at these places fail, and the rest take effect.
    FailEntries(Vec<usize>, Error),
    /// It works, after this long.
    Slow(Duration),
    /// A delete is confirmed, yet the messages come back, as they can on a standard queue.
    Resurrect,
}

impl Fault {
    /// A missing permission.
    pub fn denied() -> Self {
        Self::Refuse(Error::Denied("AccessDenied: not authorized".into()))
    }

    /// A server fault.
    pub fn unavailable() -> Self {
        Self::Refuse(Error::Unavailable("ServiceUnavailable: try again".into()))
    }
}

/// How many calls of each kind were made, failed ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Of [`Op::Describe`].
    pub describe: u64,
    /// Of [`Op::Receive`].
    pub receive: u64,
    /// Of [`Op::Send`].
    pub send: u64,
    /// Of [`Op::Hide`].
    pub hide: u64,
    /// Of [`Op::Delete`].
    pub delete: u64,
}

impl Counts {
    /// All of them.
    pub fn total(self) -> u64 {
        self.describe + self.receive + self.send + self.hide + self.delete
    }

    pub(super) fn add(&mut self, op: Op) {
        *match op {
            Op::Describe => &mut self.describe,
            Op::Receive => &mut self.receive,
            Op::Send => &mut self.send,
            Op::Hide => &mut self.hide,
            Op::Delete => &mut self.delete,
        } += 1;
    }
}
