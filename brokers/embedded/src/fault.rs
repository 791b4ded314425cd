//! What can go wrong within a transaction.

use backstop_driver::Error;
use rusqlite::ErrorCode;

/// SQLite's error or our own, which leaves this crate as an [`Error`].
pub(crate) struct Fault(pub(crate) Error);

/// The result of work on the database.
pub(crate) type Sql<T> = Result<T, Fault>;

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.0
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self(match error.sqlite_error_code() {
            Some(ErrorCode::ReadOnly) => read_only(),
            // Trying again would not help, and a worker would wait for ever.
            Some(ErrorCode::DatabaseCorrupt) | None => Error::Invalid(format!(
                "the queue's file is damaged ({error}); `sqlite3 FILE .recover` saves what can be read"
            )),
            Some(_) => Error::Unavailable(error.to_string()),
        })
    }
}

pub(crate) fn read_only() -> Error {
    Error::Denied("the queue's file or its folder is read-only; make both writable, or work on a copy".into())
}
