//! Reads a chain of Rust errors for the facts that policies match on.

use std::error::Error;
use std::io;

use backstop_engine::{Failure, InnerError};

const LONGEST_CHAIN: usize = 32;

/// `name` is the error's type, where the compiler still knew it.
pub(super) fn failure(name: Option<&str>, error: &(dyn Error + 'static)) -> Failure {
    let chain: Vec<_> = std::iter::successors(Some(error), |error| beneath(*error)).take(LONGEST_CHAIN).collect();
    let causes: Vec<_> =
        chain[1..].iter().map(|error| InnerError { error_type: type_of(*error), message: error.to_string() }).collect();
    // Context added on the way up has no type of its own, so the first real one stands for it.
    let known = name.map(|name| name.split('<').next().unwrap_or(name).to_owned()).into_iter();
    let error_type = known.chain(chain.iter().map(|error| type_of(*error))).find(|name| !name.is_empty());
    let mut failure =
        Failure { causes, ..Failure::new(error_type.unwrap_or_else(|| "Error".into()), error.to_string()) };

    if let Some(debug) = chain.iter().map(|error| format!("{error:?}")).find(|debug| debug.starts_with("ServiceError("))
    {
        // `SdkError` is generic over each operation, so its Debug form is the one way to read them all.
        failure.code = between(&debug, "code: Some(\"", '"').map(Into::into);
        failure.status = between(&debug, "status: StatusCode(", ')').and_then(|status| status.parse().ok());
    } else if let Some(io) = chain.iter().rev().find_map(|error| error.downcast_ref::<io::Error>()) {
        failure.code = match io.raw_os_error() {
            Some(errno) => Some(format!("{:?}", nix::errno::Errno::from_raw(errno))),
            None => (io.kind() != io::ErrorKind::Other).then(|| format!("{:?}", io.kind())),
        };
    }
    failure
}

/// `io::Error::source` skips the error that it wraps.
fn beneath<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

/// Empty if it cannot be told. A derived Debug form starts with the type or the variant.
fn type_of(error: &(dyn Error + 'static)) -> String {
    if error.is::<io::Error>() {
        return std::any::type_name::<io::Error>().into();
    }
    if error.is::<serde_json::Error>() {
        return std::any::type_name::<serde_json::Error>().into();
    }
    if error.is::<tokio::time::error::Elapsed>() {
        return std::any::type_name::<tokio::time::error::Elapsed>().into();
    }
    let debug = format!("{error:?}");
    let (name, rest) =
        debug.split_at(debug.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').unwrap_or(debug.len()));
    let is_type = debug != error.to_string() && (rest.is_empty() || rest.starts_with('(') || rest.starts_with(" {"));
    if is_type && name != "Error" { name.into() } else { String::new() }
}

fn between<'a>(text: &'a str, opening: &str, closing: char) -> Option<&'a str> {
    Some(text.split_once(opening)?.1.split_once(closing)?.0)
}
