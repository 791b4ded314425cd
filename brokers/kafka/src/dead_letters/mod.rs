//! Dead-letter topics, whoever wrote them: reading one, and keeping track of what has left it.

mod ledger;
mod lock;
mod names;
mod offsets;
mod pass;
mod reader;

pub(crate) use self::ledger::ledger_of;
pub(crate) use self::names::{is_named_dead, may_be_source};
pub(crate) use self::reader::{Reader, depth};
