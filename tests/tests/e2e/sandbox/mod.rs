//! Backstop where it really runs: in Lambda's sandbox, and behind the networks that functions have.

mod languages;
mod login;
mod network;
mod policies;
#[cfg(target_os = "linux")]
mod restrictions;

use std::process::Command;
use std::time::Duration;

use backstop_engine::{Content, Context, Message};
use backstop_tests::{Front, Function, Mapping, Outcome, command, example};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A queue with a dead-letter queue and a correct mapping.
struct Scene {
    front: Front,
    queue: String,
    dlq: String,
}

impl Scene {
    fn new() -> Self {
        let front = Front::default();
        let (queue, dlq) = front.sqs().create_with_dlq("orders", 10);
        front.map(Mapping::new(&queue));
        Self { front, queue, dlq }
    }

    fn deliver(&self, function: &Function) -> Outcome {
        let sqs = self.front.sqs();
        function.deliver(sqs, &self.queue, &sqs.take(&self.queue, 10), TIMEOUT)
    }

    /// Starts the function, and gives it a message that can never succeed.
    fn deliver_poison(&self, function: &mut Command) -> Outcome {
        self.front.sqs().put(&self.queue, Content::new(r#"{"id":"#)).unwrap();
        self.deliver(&Function::start(function))
    }

    /// The body and the context of each.
    fn dead_letters(&self) -> Vec<(String, Context)> {
        let open = |delivery: backstop_engine::Delivery| {
            (delivery.content.body.to_string(), *Message::open("dlq", delivery).context.expect("Backstop parked it"))
        };
        self.front.sqs().peek(&self.dlq).into_iter().map(|stored| open(stored.delivery)).collect()
    }
}

fn rust_function(endpoint: &str) -> Command {
    command(example("scripted"), endpoint)
}
