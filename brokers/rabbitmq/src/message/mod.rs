//! Messages on the wire, and as the engine has them.

mod deaths;
mod envelope;
mod incoming;
mod outgoing;
mod properties;
mod values;

pub(crate) use self::deaths::latest_death;
pub(crate) use self::envelope::Stamp;
pub(crate) use self::incoming::{Incoming, returns_of};
pub(crate) use self::outgoing::{properties_for_copy, properties_for_return};
pub(crate) use self::properties::{MESSAGE_ID, ROUTING_KEY};
#[cfg(fuzzing)]
pub(crate) use self::values::to_value;
pub(crate) use self::values::{number_in, text_in};

/// An id for a message that has none.
pub(crate) fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
