//! Errors that handlers in other languages print.

use std::sync::LazyLock;

use regex_lite::Regex;

use backstop_engine::{Failure, InnerError};

const PYTHON_HEADING: &str = "Traceback (most recent call last):";
/// How the lines between a cause and its effect begin.
const PYTHON_LINKS: [&str; 2] = ["During handling of the above exception", "The above exception was the direct cause"];

/// The line that names an exception: `Type: text`, as Python, Node and Java print it.
static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"^(?:Exception in thread "[^"]*" |Caused by: | *\[cause\]: )?([A-Za-z_][\w.$]*)(?: \[(\w+)\])?(?::(?: (.*))?)?$"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Reads the exception, and its causes, from a stack trace as Python, Node or Java prints it.
///
/// ```
/// let text = "RangeError [ERR_OUT_OF_RANGE]: too big\n    at main (/a.js:1:7)";
/// let failure = backstop_driver::reported::from_stack_trace(text).unwrap();
/// assert_eq!(failure.code.as_deref(), Some("ERR_OUT_OF_RANGE"));
/// ```
pub fn from_stack_trace(text: &str) -> Option<Failure> {
    python_traceback(text).or_else(|| stack_trace(text))
}

/// Reads a line of the form `Type: text`.
pub fn from_exception_line(line: &str) -> Option<Failure> {
    chain(exception(line).into_iter())
}

fn exception(line: &str) -> Option<(InnerError, Option<String>)> {
    let parts = EXCEPTION.captures(line)?;
    let part = |place| parts.get(place).map(|part| part.as_str().to_owned());
    Some((InnerError { error_type: part(1)?, message: part(3).unwrap_or_default() }, part(2)))
}

/// From the outermost exception and its causes.
fn chain(mut exceptions: impl Iterator<Item = (InnerError, Option<String>)>) -> Option<Failure> {
    let (InnerError { error_type, message }, code) = exceptions.next()?;
    Some(Failure { code, causes: exceptions.map(|(cause, _)| cause).collect(), ..Failure::new(error_type, message) })
}

/// The exception that the first line names, with the other lines as the rest of its text.
fn exception_over(lines: &[&str]) -> Option<(InnerError, Option<String>)> {
    let (heading, rest) = lines.split_first()?;
    let (mut cause, code) = exception(heading)?;
    cause.message = [&[cause.message.as_str()], rest].concat().join("\n").trim().into();
    Some((cause, code))
}

/// Python prints causes first, and each exception after its indented frames.
fn python_traceback(text: &str) -> Option<Failure> {
    let tracebacks: Vec<_> = text.split(PYTHON_HEADING).skip(1).collect();
    chain(tracebacks.into_iter().rev().filter_map(|traceback| {
        let after_frames = traceback.lines().skip_while(|line| line.is_empty() || line.starts_with(' '));
        let own = after_frames.take_while(|line| !PYTHON_LINKS.iter().any(|link| line.starts_with(link)));
        exception_over(&own.collect::<Vec<_>>())
    }))
}

/// Node and Java print the outermost exception first, and each before its `at` frames.
fn stack_trace(text: &str) -> Option<Failure> {
    let is_frame = |line: &&str| line.starts_with([' ', '\t']) && line.trim_start().starts_with("at ");
    let lines: Vec<_> = text.lines().collect();
    let before_frames = lines.split(is_frame).take(lines.iter().copied().filter(is_frame).count());
    let mut failure = chain(before_frames.filter_map(|lines| exception_over(&lines[heading_among(lines)?..])))?;
    let node_code =
        || text.lines().find_map(|line| Some(line.trim().strip_prefix("code: '")?.split_once('\'')?.0.to_owned()));
    failure.code = failure.code.or_else(node_code);
    Some(failure)
}

/// Where the exception starts in the lines before some frames. Other output may come first, and its text may
/// have several lines, so this is the last line that names something like an error, or else the very last.
fn heading_among(lines: &[&str]) -> Option<usize> {
    let names_error = |line: &&str| {
        exception(line)
            .is_some_and(|(cause, _)| ["Error", "Exception"].iter().any(|end| cause.error_type.ends_with(end)))
    };
    lines.iter().rposition(names_error).or(lines.len().checked_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_of_several_lines_arrives_whole() {
        let node = "starting\nZodError: [\n  {\"path\": \"sku\"}\n]\n    at parse (/a.js:1:7)\n\nNode.js v22.1.0";
        assert_eq!(from_stack_trace(node), Some(Failure::new("ZodError", "[\n  {\"path\": \"sku\"}\n]")));
        let java = "shop.Closed: no\n\tat a.B.c(B.java:1)\n\
            Caused by: java.sql.SQLException: duplicate\nDetail: key exists\n\tat a.B.d(B.java:2)";
        assert_eq!(from_stack_trace(java).unwrap().causes[0].message, "duplicate\nDetail: key exists");
    }
}
