//! Opens a queue on Pub/Sub.

use crate::{OpenError, Opened, Opener};

pub(crate) async fn open(_name: &str, _opener: &Opener) -> Result<Opened, OpenError> {
    Err(backstop_driver::Error::Invalid("Pub/Sub is not supported yet".into()).into())
}
