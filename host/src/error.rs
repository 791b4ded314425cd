//! Why a policy was refused, or gave no answer.

use std::fmt::Display;

use backstop_driver::terminal::printable;

use crate::file::{CONTRACT, PACKAGE};
use crate::{MAX_FILE_BYTES, MAX_FUEL, MAX_MEMORY_BYTES};

/// Why a policy cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file or object could not be read.
    #[error(transparent)]
    Store(#[from] backstop_driver::Error),
    /// A `BACKSTOP_POLICY*` variable makes no sense.
    #[error(transparent)]
    Setting(#[from] backstop_engine::SettingError),
    /// The text is neither a path nor the URL of an object.
    #[error("{0:?} is not a place for a policy; give a path or s3://BUCKET/KEY")]
    BadLocation(String),
    /// The file is over [`MAX_FILE_BYTES`].
    #[error("the policy is over the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    /// The file is something else altogether.
    #[error("the policy is not WebAssembly; `backstop policy build` makes a .wasm file from rules or code")]
    NotWasm,
    /// The file is WebAssembly, but not a component.
    #[error("the policy is a core module, not a component; build it with `backstop policy build`")]
    CoreModule,
    /// The file ends in the middle of a section.
    #[error("the policy file is cut short or damaged; copy or build it again")]
    Truncated,
    /// The compiler refused it.
    #[error("the policy is not a valid component: {0}")]
    Invalid(String),
    /// It asks for something outside the sandbox.
    #[error("the policy imports {0}, but a policy may import nothing; build it without WASI")]
    Import(String),
    /// It was built against another major version of the contract.
    #[error("the policy exports {0}, but this release of Backstop needs {PACKAGE}@{CONTRACT}; rebuild it")]
    WrongContract(String),
    /// It lacks a function that is needed.
    #[error("the policy does not export {0}; see the worlds of {PACKAGE}@{CONTRACT}")]
    MissingExport(&'static str),
    /// It faulted while starting or describing itself.
    #[error("{0}, while starting")]
    Start(Fault),
    /// It faulted on one of the failures that every candidate is tried with.
    #[error("{fault}, on a trial with {trial}")]
    Trial {
        /// What it was tried with.
        trial: &'static str,
        /// What went wrong.
        fault: Fault,
    },
    /// Compiling it could get the function killed.
    #[error(
        "compiling the policy needs about {needed_mb} MB and the function has {function_mb}; raise its memory size"
    )]
    FunctionTooSmall {
        /// An estimate from the size of its code.
        needed_mb: usize,
        /// The function's memory size.
        function_mb: usize,
    },
    /// A signature is required and there is none.
    #[error("the policy is not signed; sign it with `backstop policy sign` or `publish --sign-with`")]
    Unsigned,
    /// The signature is not by a trusted key, or the file changed after it was signed.
    #[error("the policy was not signed by a trusted key, or was changed after signing")]
    BadSignature,
}

impl LoadError {
    pub(crate) fn invalid(error: impl Display) -> Self {
        Self::Invalid(printable(&format!("{error:#}")).into())
    }
}

/// Why a policy gave no answer to one call. The message is retried.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// It used [`MAX_FUEL`].
    #[error("the policy ran out of fuel ({MAX_FUEL} units), as an endless loop would")]
    OutOfFuel,
    /// It asked for more than [`MAX_MEMORY_BYTES`].
    #[error("the policy asked for more than {} MiB of memory", MAX_MEMORY_BYTES >> 20)]
    OutOfMemory,
    /// It recursed too deeply.
    #[error("the policy overflowed its stack")]
    StackOverflow,
    /// It crashed.
    #[error("the policy trapped: {0}")]
    Trap(String),
    /// Its reply breaks the contract.
    #[error("the policy's reply was refused: {0}")]
    BadReply(String),
    /// Its `configure` returned an error.
    #[error("the policy refused its settings: {0}")]
    Settings(String),
    /// The named function differs from the contract's.
    #[error("the policy's {0} does not match {PACKAGE}@{CONTRACT}: {1}")]
    WrongType(&'static str, String),
    /// It lacks the function that was called.
    #[error("the policy does not export {0}")]
    NotExported(&'static str),
    /// It used the time that a batch allows it.
    #[error("the policy took too long, and is not asked again in this batch")]
    TooSlow,
    /// It ran out of fuel or memory several times.
    #[error("the policy keeps running out of fuel or memory, and is not asked again in this batch")]
    Suspended,
    /// There is no policy to ask.
    #[error("no policy is loaded: {0}")]
    NotLoaded(String),
}
