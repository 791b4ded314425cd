//! The handlers that Rust users write.

use std::sync::{Arc, Barrier};

use backstop_driver::Error;
use backstop_embedded::{Embedded, QueueOptions};
use backstop_engine::{Delivery, Failure, Stage};
use backstop_worker::*;
use serde_json::json;

#[tokio::test]
async fn a_handler_runs_on_a_queue_even_if_it_blocks_or_panics() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("orders.db");
    let file = Embedded::create(&path).unwrap();
    file.ensure_queue("orders", QueueOptions::default()).unwrap();
    file.load("orders", None, ["1", "2", "0", "{"].map(|body| Ok::<_, Error>(Content::new(body).into()))).unwrap();

    let both = Arc::new(Barrier::new(2));
    let function = Function::new(move |Json(quantity): Json<u32>| {
        assert!(quantity > 0);
        both.wait();
        async { Ok::<_, HandlerError>(()) }
    });
    let function = function.configure(|settings| settings.max_attempts = 1);
    let worker = Worker::new(path.to_str().unwrap(), function).until_empty();
    tokio::spawn(worker.run_until(std::future::pending())).await.unwrap().unwrap();

    let letters = file.browse("orders-dlq", 0).unwrap().0.into_iter().map(|letter| Message::open("", letter));
    let mut stages: Vec<_> = letters.map(|letter| letter.context.unwrap().error.unwrap().stage).collect();
    stages.sort();
    assert_eq!((stages, file.browse("orders", 0).unwrap().0), (vec![Stage::Decode, Stage::Crash], vec![]));
}

fn taken<I: Input>(body: impl Into<Body>) -> Result<I, String> {
    let delivery = Delivery { content: Content { body: body.into(), ..Content::default() }, ..Delivery::default() };
    let job = Job { position: 0, message: Message::open("orders", delivery).into(), attempt: 1 };
    I::from_job(&job).map_err(|error| Failure::from(error).error_type)
}

#[test]
fn a_handler_can_take_exact_bytes() {
    assert_eq!(taken(vec![0xFF, 0]), Ok(vec![0xFF_u8, 0]));
    assert_eq!(taken(Body::NULL), Ok(Body::NULL));
    assert_eq!(taken::<PayloadText>(vec![0xFF]), Err("NotText".into()));
}

#[test]
fn a_handler_can_take_what_envelopes_hold() {
    let in_sns = |text: &str| json!({ "Type": "Notification", "Message": text }).to_string();
    let event = json!({ "detail-type": "Ordered", "detail": [1, 2] }).to_string();
    for body in ["[1, 2]".to_owned(), in_sns(&event), event] {
        assert_eq!(taken(body), Ok(Payload([1, 2])));
    }
    assert_eq!(taken(in_sns("plain words")), Ok(PayloadText("plain words".into())));

    let upload = json!({ "Records": [{ "s3": { "bucket": { "name": "in" }, "object": { "key": "a+b%21" } } }] });
    let object = S3Object { bucket: "in".into(), key: "a b!".into() };
    assert_eq!(taken(in_sns(&upload.to_string())), Ok(S3Objects(vec![object])));
    assert_eq!(taken(r#"{"Event": "s3:TestEvent"}"#), Ok(S3Objects(vec![])));
    assert_eq!(taken::<S3Objects>("{}"), Err("NotAnS3Event".into()));
}
