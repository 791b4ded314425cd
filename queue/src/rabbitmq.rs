//! Opens a queue on RabbitMQ.

use backstop_rabbitmq::{Address, RabbitMq};

use crate::{OpenError, Opened, Opener};

pub(crate) async fn open(name: &str, opener: &Opener) -> Result<Opened, OpenError> {
    let address: Address = name.parse()?;
    let queue = address.queue().to_owned();
    Opened::describing(RabbitMq::new(address, opener.purpose), &queue).await
}
