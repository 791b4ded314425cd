//! Backstop's Rust worker, with default settings, for the `kafka` suite.

mod kafka_work;

use backstop_worker::{HandlerError, Json};

use self::kafka_work::{Order, Work};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let work: &Work = Box::leak(Work::from_env()?.into());
    let handle = move |Json(order): Json<Order>| async move {
        work.handle(order).await;
        Ok::<_, HandlerError>(())
    };
    Ok(backstop_worker::run(format!("kafka://{}/{}?group={}", work.servers, work.topic, work.group), handle).await?)
}
