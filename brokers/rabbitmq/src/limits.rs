//! What RabbitMQ can carry.

use backstop_engine::Limits;

use crate::sender::LONGEST_DELAY;

pub(crate) const LIMITS: Limits = Limits {
    // The most that any broker can be set to take. Its own limit, 16 MiB by default, is not told to clients.
    message_bytes: 512 << 20,
    batch_entries: 500,
    batch_bytes: 16 << 20,
    delay: LONGEST_DELAY,
    context_bytes: 16 << 10,
    ..Limits::NONE
};
