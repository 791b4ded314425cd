//! A change acts on exactly what its preview showed.

use std::time::Duration;

use backstop_dlq::wording::WordedReport;
use backstop_dlq::{Disposition, Filter, Moment, Plan, Preview, RunReport, Selection, Task, Why};
use backstop_engine::{Content, Context};

use crate::deleting::exported;
use crate::rig::{Rig, choosing, repairing, sorted};

async fn preview(rig: &Rig, plan: &Plan) -> Preview {
    rig.open().await.preview(plan, &rig.journals(), |_, _| {}).await.unwrap()
}

async fn agree(rig: &Rig, selection: Selection) -> RunReport {
    rig.open().await.run_selection(selection, &rig.journals(), |_| {}).await.unwrap()
}

fn deleting(rig: &Rig, filter: Filter) -> Plan {
    Plan { task: Task::Delete, filter, export: Some(rig.folder.path().join("out.jsonl")), ..Plan::default() }
}

#[tokio::test(start_paused = true)]
async fn what_arrives_ages_or_comes_into_view_after_the_preview_is_left() {
    let rig = Rig::new("orders");
    rig.park("hidden", "KeyError");
    let shown = rig.park_many("shown", 3, "KeyError");
    rig.sqs.skip(Duration::from_hours(2));
    rig.park("young", "KeyError");
    rig.sqs.take(&rig.dlq, 1);
    let plan = deleting(&rig, Filter { until: Some(Moment::SecondsAgo(3600)), ..Filter::default() });
    let Preview { report, selection } = preview(&rig, &plan).await;
    assert_eq!(report.tally.deleted, 3);

    rig.park("new", "KeyError");
    rig.sqs.skip(Duration::from_hours(2));
    let report = agree(&rig, selection).await;
    assert_eq!((exported(&plan), sorted(rig.dead())), (shown, ["hidden", "new", "young"].map(String::from).into()));
    assert_eq!((report.tally.stayed_for(Why::NotPreviewed), report.needs_attention()), (1, true));
}

#[tokio::test(start_paused = true)]
async fn a_fifo_group_is_deleted_only_as_far_as_it_was_seen() {
    let rig = Rig::new("orders.fifo");
    let all = rig.park_many("a", 25, "KeyError");
    let plan = deleting(&rig, choosing("KeyError").filter);
    agree(&rig, preview(&rig, &plan).await.selection).await;
    assert_eq!([exported(&plan), rig.dead()], [&all[..10], &all[10..]]);
}

#[tokio::test(start_paused = true)]
async fn a_sample_is_the_one_that_was_shown_and_what_has_gone_is_counted() {
    let rig = Rig::new("orders");
    let all = rig.park_many("m", 20, "KeyError");
    rig.sqs.take(&rig.dlq, 5);
    let mut shown = Vec::new();
    let (queue, journals, plan) = (rig.open().await, rig.journals(), Plan { limit: Some(3), ..Plan::default() });
    let previewed = queue.preview(&plan, &journals, |fate, _| {
        shown.extend(matches!(fate.disposition, Disposition::Replayed { .. }).then(|| fate.id.clone()));
    });
    let selection = previewed.await.unwrap().selection;
    assert_eq!(shown, ["first-5", "first-6", "first-7"]);

    rig.sqs.skip(Duration::from_mins(1));
    rig.run(&deleting(&rig, Filter { ids: vec!["first-5".into()], ..Filter::default() })).await;
    let report = agree(&rig, selection).await;
    assert_eq!((sorted(rig.replayed()), report.missed_since_preview), (all[6..8].to_vec(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_preview_gives_each_repair_and_no_journal_holds_one() {
    let rig = Rig::new("orders");
    rig.park_with(&Content::new("secret before"), &Context { id: "m-1".into(), ..rig.context("KeyError") });
    let plan = repairing("secret after");
    let worded = |report, dry_run| WordedReport { report, dry_run, plan: &plan, queue: "orders" }.to_string();
    let Preview { report, selection } = preview(&rig, &plan).await;
    let text = worded(&report, true);
    assert!(text.contains("Would repair m-1\n  - secret before\n  + secret after\nWould keep 1 original"), "{text}");

    let report = agree(&rig, selection).await;
    assert!(worded(&report, false).contains("--export originals.jsonl"));
    let journal = report.journal.as_ref().unwrap();
    assert_eq!(rig.replayed(), ["secret after"]);
    assert!(!std::fs::read_to_string(journal).unwrap().contains("secret"));
}
