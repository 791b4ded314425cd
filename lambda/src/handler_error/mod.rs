//! The error that handlers return.

mod describe;

use std::any::{Any, type_name};
use std::backtrace::BacktraceStatus;
use std::error::Error;
use std::fmt;
use std::panic::Location;
use std::time::Duration;

use backstop_engine::{Class, Failure};

/// A handler's failure. `?` makes one from any error and keeps what a policy needs: the type,
/// the chain of causes, and the code and status of I/O and AWS SDK errors.
///
/// ```
/// use backstop_lambda::{Class, HandlerError};
///
/// fn quantity(text: &str) -> Result<u32, HandlerError> {
///     match text.parse()? {
///         0 => Err(HandlerError::new("EmptyOrder", "nothing to ship").class(Class::Permanent)),
///         quantity => Ok(quantity),
///     }
/// }
/// assert!(quantity("x").unwrap_err().to_string().contains("ParseIntError"));
/// ```
#[derive(Clone, Debug)]
pub struct HandlerError(Box<Failure>);

impl HandlerError {
    /// An error with a type of your own naming, which rules can match.
    #[track_caller]
    pub fn new(error_type: impl Into<String>, message: impl Into<String>) -> Self {
        Self(Box::new(Failure { stack: format!("at {}", Location::caller()), ..Failure::new(error_type, message) }))
    }

    /// States the error's code, such as a SQLSTATE.
    #[must_use]
    pub fn code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// States the HTTP status.
    #[must_use]
    pub fn status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// States the class. The stock rules take your word for it.
    #[must_use]
    pub fn class(mut self, class: Class) -> Self {
        self.0.stated_class = Some(class);
        self
    }

    /// States how long the dependency asked callers to wait.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after_ms = Some(u32::try_from(wait.as_millis()).unwrap_or(u32::MAX));
        self
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>> + 'static> From<E> for HandlerError {
    #[track_caller]
    fn from(error: E) -> Self {
        let mut stack = format!("at {}", Location::caller());
        let mut failure = match (&error as &dyn Any).downcast_ref::<anyhow::Error>() {
            // Boxing one would hide the type of the error inside.
            Some(report) => {
                if report.backtrace().status() == BacktraceStatus::Captured {
                    stack = report.backtrace().to_string();
                }
                describe::failure(None, report.as_ref())
            }
            None => {
                let name = type_name::<E>();
                let says_nothing =
                    ["alloc::boxed::", "alloc::string::String", "&"].iter().any(|start| name.starts_with(start));
                describe::failure((!says_nothing).then_some(name), &*error.into())
            }
        };
        failure.stack = stack;
        Self(Box::new(failure))
    }
}

impl From<HandlerError> for Failure {
    fn from(error: HandlerError) -> Self {
        *error.0
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0.error_type, self.0.message)
    }
}
