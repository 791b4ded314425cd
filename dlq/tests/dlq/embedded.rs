//! Runs on an embedded queue, which hide nothing.

use std::sync::Arc;
use std::time::Duration;

use backstop_dlq::{DeadLetters, Journals, Plan, Why};
use backstop_driver::Error;
use backstop_embedded::{Embedded, QueueOptions};
use backstop_engine::{Content, Context, Failure, Outgoing};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::rig::{by_error, choosing, redrive};

/// Groups `a` and `b` of 1,200 each. All failed on the ledger, except `b600`.
async fn backlog() -> (TempDir, Embedded, DeadLetters) {
    let folder = TempDir::new().unwrap();
    let file = Embedded::create(&folder.path().join("orders.db")).unwrap();
    file.ensure_queue("orders", QueueOptions { fifo: true, ..QueueOptions::default() }).unwrap();
    let letter = |id: String| {
        let content = Content { group: Some(id[..1].into()), ..Content::new(&id) };
        let error = Some(Failure::new(if id == "b600" { "KeyError" } else { "Ledger" }, ""));
        let context = Context { id, source: "orders".into(), error, ..Context::default() };
        Ok::<_, Error>(Outgoing::from(context.attach_to(&content, &backstop_sqs::LIMITS).unwrap()))
    };
    file.load("orders-dlq", None, ids(0..1200, &["a", "b"]).into_iter().map(letter)).unwrap();
    let queue = DeadLetters::open(Arc::new(file.clone()), "orders").await.unwrap();
    (folder, file, queue)
}

fn ids(numbers: std::ops::Range<u32>, groups: &[&str]) -> Vec<String> {
    numbers.flat_map(|number| groups.iter().map(move |group| format!("{group}{number}"))).collect()
}

fn bodies(file: &Embedded, queue: &str) -> Vec<String> {
    let (mut bodies, mut cursor) = (Vec::new(), 0);
    loop {
        let (page, next) = file.browse(queue, cursor).unwrap();
        if page.is_empty() {
            return bodies;
        }
        assert!(page.iter().all(|delivery| delivery.receive_count == 0));
        bodies.extend(page.into_iter().map(|delivery| delivery.content.body.to_string()));
        cursor = next;
    }
}

#[tokio::test(start_paused = true)]
async fn groups_go_back_in_order_as_far_as_the_preview_said() {
    let (folder, file, queue) = backlog().await;
    let (journals, plan) =
        (Journals::new(folder.path()), Plan { filter: by_error("Ledger"), ..redrive(|r| r.rate = None) });
    let preview = queue.preview(&plan, &journals, |_, _| {}).await.unwrap().report;
    let tally = queue.run(&plan, &journals, |_| {}).await.unwrap().tally;
    assert_eq!((tally.replayed, tally.stayed_for(Why::Behind), &tally.stayed), (1800, 599, &preview.tally.stayed));
    assert_eq!(bodies(&file, "orders"), [ids(0..600, &["a", "b"]), ids(600..1200, &["a"])].concat());
    assert_eq!(bodies(&file, "orders-dlq"), ids(600..1200, &["b"]));
}

#[tokio::test(start_paused = true)]
async fn one_run_goes_at_a_time_and_a_killed_one_resumes_at_once() {
    let (folder, file, queue) = backlog().await;
    let (journals, slow, other) = (Journals::new(folder.path()), Plan::default(), choosing("Ledger"));
    let killed = timeout(Duration::from_secs(1), queue.run(&slow, &journals, |_| {}));
    let (killed, refused) = tokio::join!(biased; killed, queue.run(&other, &journals, |_| {}));
    assert!(killed.is_err() && refused.unwrap_err().to_string().contains("another process"));

    let report = queue.run(&redrive(|redrive| redrive.rate = None), &journals, |_| {}).await.unwrap();
    assert_eq!((report.resumed, bodies(&file, "orders")), (true, ids(0..1200, &["a", "b"])));
}
