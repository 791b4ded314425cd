//! Finds the error that matters in a Java stack trace. The outermost is usually a framework's wrapper.

use backstop_engine::{Failure, InnerError};

const CAUSED_BY: &str = "\nCaused by: ";
const FRAMEWORKS: [&str; 3] = ["org.springframework.kafka.", "org.springframework.messaging.", "org.apache.kafka."];

/// The outermost exception that is no framework's, or else the innermost. None if this is no stack trace.
pub(super) fn failure_in(trace: &str) -> Option<Failure> {
    let sections: Vec<_> = trace.split(CAUSED_BY).collect();
    let chain: Vec<_> = sections.iter().map_while(|section| exception(section)).collect();
    let is_wrapper = |error: &InnerError| FRAMEWORKS.iter().any(|package| error.error_type.starts_with(package));
    let chosen = chain.iter().position(|error| !is_wrapper(error)).or(chain.len().checked_sub(1))?;
    Some(Failure {
        causes: chain[chosen + 1..].to_vec(),
        stack: sections[chosen..].join(CAUSED_BY),
        ..Failure::new(&chain[chosen].error_type, &chain[chosen].message)
    })
}

/// `CLASS: MESSAGE`, in which the message is optional and may have several lines, and then frames.
fn exception(section: &str) -> Option<InnerError> {
    let head = section.split("\n\t").next()?.trim_end();
    let (class, message) = head.split_once(": ").unwrap_or((head, ""));
    let is_class = class.contains('.') && !class.contains(char::is_whitespace);
    is_class.then(|| InnerError { error_type: class.into(), message: message.into() })
}

#[cfg(test)]
mod tests {
    use super::failure_in;

    #[test]
    fn wrappers_are_passed_over_whatever_the_line_ends() {
        let trace = "org.apache.kafka.connect.errors.DataException: failed\n\tat a.B.c(B.java:1)\n\
            Caused by: shop.Declined: card: expired\nsee the bank\n\tat shop.Pay.take(Pay.java:2)\n\
            Caused by: java.io.EOFException\n\t... 3 more\n";
        for trace in [trace.to_owned(), trace.replace('\n', "\r\n")] {
            let failure = failure_in(&trace).unwrap();
            assert_eq!(failure.error_type, "shop.Declined");
            assert_eq!(Vec::from_iter(failure.message.lines()), ["card: expired", "see the bank"]);
            assert_eq!(failure.causes[0].error_type, "java.io.EOFException");
            assert!(failure.stack.starts_with("shop.Declined"));
        }
    }

    #[test]
    fn with_only_wrappers_the_innermost_counts() {
        let trace = "org.apache.kafka.A: outer\n\tat x\nCaused by: org.apache.kafka.B: inner\n\tat y";
        assert_eq!(failure_in(trace).unwrap().message, "inner");
        assert_eq!(failure_in("no trace at all"), None);
        assert_eq!(failure_in(""), None);
    }
}
