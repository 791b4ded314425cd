//! Why rules do not compile.

use std::io;
use std::path::PathBuf;

/// What is wrong with a text of rules, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct CompileError {
    /// The line, from 1.
    pub line: usize,
    /// The fault and its cure.
    pub message: String,
}

/// What is wrong with a rules file, or with one that it includes.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It is missing, or could not be read.
    #[error("cannot read {}: {reason}", file.display())]
    Unreadable {
        /// Its path.
        file: PathBuf,
        /// What the system said.
        reason: io::Error,
    },
    /// It is in another encoding, or is no text at all.
    #[error("{} is not UTF-8 text; save the rules as UTF-8", .0.display())]
    NotText(PathBuf),
    /// It holds nothing.
    #[error("{} is empty; for a policy of the stock rules alone, give it the line `name = \"stock\"`", .0.display())]
    Empty(PathBuf),
    /// One of its lines is wrong.
    #[error("{}, {fault}", file.display())]
    Mistake {
        /// Its path.
        file: PathBuf,
        /// The line's number, the fault and its cure.
        fault: CompileError,
        /// The line itself.
        excerpt: String,
    },
}
