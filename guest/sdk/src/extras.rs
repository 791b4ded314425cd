//! Reads the facts that travel by name, in `extras`.

use crate::{DeadLetter, History};

pub(crate) const STACK: &str = "stack";

impl History {
    /// The stack trace of the failure, if its language gave one.
    ///
    /// ```
    /// # use backstop_policy::testing::Case;
    /// let history = Case::new("KeyError", "'id'").stack("at parse_order (app.py:9)").history;
    /// assert!(history.stack().is_some_and(|stack| stack.contains("parse_order")));
    /// ```
    pub fn stack(&self) -> Option<&str> {
        find(self.extras.as_deref()?, STACK)
    }
}

impl DeadLetter {
    /// As much of the failure's stack trace as the dead letter had room for.
    pub fn stack(&self) -> Option<&str> {
        find(self.extras.as_deref()?, STACK)
    }
}

fn find<'a>(extras: &'a [(String, String)], wanted: &str) -> Option<&'a str> {
    extras.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
}
