//! Errors that handlers in other languages print.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::{Cause, Failure};

const PYTHON_HEADING: &str = "Traceback (most recent call last):";

/// The line that names an exception: `Type: text`, as Python, Node and Java print it.
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"^(?:Exception in thread "[^"]*" |Caused by: | *\[cause\]: )?([A-Za-z_][\w.$]*)(?: \[(\w+)\])?(?:: (.*))?$"#;
    Regex::new(pattern).expect("the pattern is valid")
});

impl Failure {
    /// Reads the exception, and its causes, from a stack trace as Python, Node or Java prints it.
    ///
    /// ```
    /// let text = "RangeError [ERR_OUT_OF_RANGE]: too big\n    at main (/a.js:1:7)";
    /// let failure = backstop_engine::Failure::from_stack_trace(text).unwrap();
    /// assert_eq!(failure.code.as_deref(), Some("ERR_OUT_OF_RANGE"));
    /// ```
    pub fn from_stack_trace(text: &str) -> Option<Self> {
        python_traceback(text).or_else(|| stack_trace(text))
    }

    /// Reads a line of the form `Type: text`.
    pub fn from_exception_line(line: &str) -> Option<Self> {
        chain(exception(line).into_iter())
    }
}

fn exception(line: &str) -> Option<(Cause, Option<String>)> {
    let parts = EXCEPTION.captures(line)?;
    let part = |place| parts.get(place).map(|part| part.as_str().to_owned());
    Some((Cause { error_type: part(1)?, message: part(3).unwrap_or_default() }, part(2)))
}

/// From the outermost exception and its causes.
fn chain(mut exceptions: impl Iterator<Item = (Cause, Option<String>)>) -> Option<Failure> {
    let (Cause { error_type, message }, code) = exceptions.next()?;
    Some(Failure { code, causes: exceptions.map(|(cause, _)| cause).collect(), ..Failure::new(error_type, message) })
}

/// Python prints causes first, and each exception after its indented frames.
fn python_traceback(text: &str) -> Option<Failure> {
    let tracebacks: Vec<_> = text.split(PYTHON_HEADING).skip(1).collect();
    chain(
        tracebacks.into_iter().rev().filter_map(|traceback| {
            exception(traceback.lines().find(|line| !line.is_empty() && !line.starts_with(' '))?)
        }),
    )
}

/// Node and Java print the outermost exception first, and each before its `at` frames.
fn stack_trace(text: &str) -> Option<Failure> {
    let is_frame = |line: &str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    let headings = text.lines().zip(text.lines().skip(1)).filter(|(_, next)| is_frame(next));
    let mut failure = chain(headings.filter_map(|(line, _)| exception(line)))?;
    let node_code =
        || text.lines().find_map(|line| Some(line.trim().strip_prefix("code: '")?.split_once('\'')?.0.to_owned()));
    failure.code = failure.code.or_else(node_code);
    Some(failure)
}
