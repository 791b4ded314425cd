//! Opens a queue on RabbitMQ.

use crate::{OpenError, Opened, Opener};

pub(crate) async fn open(_name: &str, _opener: &Opener) -> Result<Opened, OpenError> {
    Err(backstop_driver::Error::Invalid("RabbitMQ is not supported yet".into()).into())
}
