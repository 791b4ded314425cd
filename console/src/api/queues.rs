//! The queues, how they are doing, and their snapshots.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use backstop_dlq::Snapshot;
use backstop_dlq::wording::gaps;
use serde_json::{Value, json};

use super::{Answer, Shared};
use crate::command::Command;
use crate::job::{Job, Kind};
use crate::problem::Result;
use crate::query::Query;
use crate::watched::Watched;

pub(super) async fn console(State(app): Shared) -> Json<Value> {
    let describe = |watched: &Arc<Watched>| {
        json!({
            "key": watched.key,
            "name": watched.queue.name,
            "address": watched.address,
            "now": watched.queue.clock().now(),
            "snapshot": watched.snapshot().ok().map(|snapshot| outline(&snapshot)),
            "job": watched.jobs.latest().map(|job| job.view().without_result()),
        })
    };
    let names = app.queues.iter().map(|watched| &*watched.queue.name);
    Json(json!({
        "read_only": app.settings.read_only,
        "queues": app.queues.iter().map(describe).collect::<Vec<_>>(),
        "command": names.fold(Command::new("status", &app.settings), Command::word),
    }))
}

fn outline(snapshot: &Snapshot) -> Value {
    json!({
        "taken_at": snapshot.taken_at(),
        "seen": snapshot.coverage().seen,
        "remaining": snapshot.remaining(),
        "gaps": gaps(&snapshot.coverage()),
    })
}

pub(super) async fn status(State(app): Shared, query: Query) -> Answer {
    let watched = app.queue(&query.queue)?;
    let status = watched.queue.status(&app.settings.vars, None).await?;
    let figures: Vec<_> = status.figures.iter().map(|figure| json!([figure.label, figure.value])).collect();
    Ok(Json(json!({ "status": status, "figures": figures, "needs_attention": status.needs_attention() })))
}

/// The names that its messages use, for a page to suggest.
pub(super) async fn vocabulary(State(app): Shared, query: Query) -> Answer {
    Ok(Json(json!(app.queue(&query.queue)?.snapshot()?.vocabulary())))
}

pub(super) async fn take_snapshot(State(app): Shared, query: Query) -> Answer {
    let watched = app.queue(&query.queue)?;
    let (turn, target) = (watched.jobs.take_turn()?, watched.clone());
    Ok(Json(json!(watched.jobs.start(turn, Kind::Snapshot, Value::Null, async move |job| scan(&target, job).await))))
}

async fn scan(watched: &Watched, job: &Job) -> Result<Value> {
    let queue = watched.dead_letters().await?.cancelled_by(&job.stop);
    job.begin_stage("Reading", queue.depth());
    let mut snapshot = queue.snapshot(|| job.advance()).await?;
    job.begin_stage("Indexing", Some(snapshot.coverage().seen));
    snapshot.index(|| job.advance())?;
    // Part of a queue is worth seeing, but not in place of the whole.
    let mut current = watched.snapshot.lock();
    if current.is_none() || !queue.is_cancelled() {
        *current = Some(snapshot.into());
    }
    Ok(Value::Null)
}
