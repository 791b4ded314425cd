//! Questions about a failure that take its causes into account.

use std::iter::once;

use crate::Failure;

impl Failure {
    /// Its type, then the types of its causes.
    pub fn types(&self) -> impl Iterator<Item = &str> {
        once(self.error_type.as_str()).chain(self.causes.iter().map(|cause| cause.error_type.as_str()))
    }

    /// Its message, then the messages of its causes.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        once(self.message.as_str()).chain(self.causes.iter().map(|cause| cause.message.as_str()))
    }

    /// Whether it or a cause has this type, with or without its package.
    pub fn is_type(&self, name: &str) -> bool {
        self.types().flat_map(type_names).any(|candidate| candidate == name)
    }
}

/// Each way to name a type, from fully qualified to bare. Generic arguments are left off.
///
/// ```
/// let names: Vec<_> = backstop_policy::type_names("std::io::Error").collect();
/// assert_eq!(names, ["std::io::Error", "io::Error", "Error"]);
/// ```
pub fn type_names(qualified: &str) -> impl Iterator<Item = &str> {
    let path = &qualified[..qualified.bytes().position(|byte| byte == b'<').unwrap_or(qualified.len())];
    std::iter::successors(Some(path), |name| {
        let separator = name.bytes().position(|byte| matches!(byte, b'.' | b':' | b'$'))?;
        Some(name[separator + 1..].trim_start_matches(':'))
    })
}
