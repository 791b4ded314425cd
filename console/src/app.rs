//! All that a running console knows.

use std::sync::Arc;

use axum::http::StatusCode;
use backstop_dlq::who_am_i;
use backstop_queue::Queue;

use crate::Settings;
use crate::problem::{Problem, Result};
use crate::runs::Runs;
use crate::watched::Watched;

pub(crate) struct App {
    pub(crate) settings: Settings,
    pub(crate) queues: Vec<Arc<Watched>>,
    pub(crate) runs: Runs,
}

impl App {
    pub(crate) async fn open(named: Vec<Queue>, settings: Settings) -> backstop_dlq::Result<Self> {
        let mut queues = Vec::<Arc<Watched>>::new();
        for queue in named {
            let mut watched = Watched::open(queue, settings.open).await?;
            let name = watched.key.clone();
            for number in 2.. {
                if queues.iter().all(|other| other.key != watched.key) {
                    break;
                }
                watched.key = format!("{name}-{number}");
            }
            queues.push(watched.into());
        }
        Ok(Self { settings, queues, runs: Runs::default() })
    }

    /// A page can name no queue but those that the console was started with.
    pub(crate) fn queue(&self, key: &str) -> Result<Arc<Watched>> {
        let found = self.queues.iter().find(|watched| watched.key == key).cloned();
        found.ok_or_else(|| Problem::not_found(format!("this console was not started with a queue named \"{key}\"")))
    }

    /// Who is making a change, for its journal.
    pub(crate) async fn who(&self, watched: &Watched) -> String {
        who_am_i(watched.queue.aws_identity().or(self.settings.journals.aws_identity())).await
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.settings.read_only {
            return Err(Problem::new(StatusCode::FORBIDDEN, "this console was started with --read-only"));
        }
        Ok(())
    }

    pub(crate) async fn stop(&self) {
        self.queues.iter().for_each(|watched| watched.jobs.close());
        for watched in &self.queues {
            watched.jobs.until_idle().await;
        }
    }
}
