//! Opens a queue on Pub/Sub.

use backstop_pubsub::{Endpoint, PubSub};

use crate::{OpenError, Opened, Opener, Purpose};

pub(crate) async fn open(name: &str, opener: &Opener) -> Result<Opened, OpenError> {
    let broker = PubSub::new(Endpoint::from_env()?)?;
    if opener.purpose == Purpose::Consume {
        broker.prepare(name).await?;
    }
    Opened::describing(broker, name).await
}
