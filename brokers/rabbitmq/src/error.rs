//! The client's errors, in the driver's terms.

use backstop_driver::Error;
use lapin::ErrorKind;
use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};

pub(crate) fn translate(error: lapin::Error) -> Error {
    let ErrorKind::ProtocolError(refusal) = error.kind() else {
        return match error.kind() {
            ErrorKind::SerialisationError(_) => Error::Invalid(format!("RabbitMQ cannot carry this: {error}")),
            _ => Error::Unavailable(format!("the connection to RabbitMQ failed: {error}")),
        };
    };
    let text = format!("RabbitMQ says: {}", refusal.get_message());
    match refusal.kind() {
        // The same code is given for a queue whose node is down, which will be back.
        AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND) if text.contains("- no ") => Error::NotFound(text),
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) if text.contains("in exclusive use") => {
            Error::Unavailable(text)
        }
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED | AMQPSoftError::RESOURCELOCKED)
        | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED) => Error::Denied(text),
        AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED) => Error::Invalid(text),
        _ => Error::Unavailable(text),
    }
}

/// Whatever closed a channel that was working, such as the consumer timeout, a new one may work.
pub(crate) fn lost(error: lapin::Error) -> Error {
    Error::Unavailable(translate(error).to_string())
}
