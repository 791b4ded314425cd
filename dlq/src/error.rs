//! How work on dead letters can fail.

use std::path::{Path, PathBuf};

/// Why a scan, an import or a run stopped. None of these loses a message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A call to a queue, or to the bucket of journals, failed.
    #[error(transparent)]
    Queue(#[from] backstop_driver::Error),
    /// A journal or an export could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// An export would have replaced a file.
    #[error("{} exists already; choose another name, or remove it", .0.display())]
    Exists(PathBuf),
    /// A line of a journal or an export makes no sense.
    #[error("{}, line {line}: {fault}", path.display())]
    Format {
        /// The file.
        path: PathBuf,
        /// From 1.
        line: u64,
        /// What is wrong with it.
        fault: String,
    },
    /// Reading the dead-letter queue would in the end push its messages onward.
    #[error(
        "the dead-letter queue {queue} has a redrive policy of its own: each look spends a receive, and a message \
         with {max_receives} moves on to {onward}. Remove that policy, name the other queue, or accept this with \
         --spend-receives"
    )]
    SpendsReceives {
        /// The dead-letter queue.
        queue: String,
        /// Its own dead-letter queue.
        onward: String,
        /// Its `maxReceiveCount`.
        max_receives: u32,
    },
    /// Nothing shows that the queue holds dead letters.
    #[error(
        "{queue} may be a live queue: it has no dead-letter queue, its name does not say that it is one, and \
         {doubt}. If it does hold dead letters, give --is-dlq"
    )]
    MayBeLive {
        /// The queue.
        queue: String,
        /// What was found out about its sources.
        doubt: String,
    },
    /// A run failed part of the way through. Running it again resumes it.
    #[error("{cause}")]
    CutShort {
        /// What it had done by then.
        report: Box<crate::RunReport>,
        /// What stopped it.
        cause: Box<Error>,
    },
    /// Another process is changing the same queue.
    #[error("{0}")]
    Busy(String),
    /// What was asked for is unsafe or impossible.
    #[error("{0}")]
    Refused(String),
}

/// The result of work on dead letters.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn file(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}
