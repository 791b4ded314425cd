//! One instance of the function, whose invocations take their time by the skipping clock.

use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use backstop_engine::Timestamp;
use backstop_tests::{Activity, Dial, Function, Outcome, Reply, SkippingClock};

use super::dependency::Dependency;
use super::silence::Silence;

/// The real time that an invocation may take. Only a broken test gets near it.
const PATIENCE: Duration = Duration::from_mins(10);
/// The real time between looks at the function.
const LOOK_EVERY: Duration = Duration::from_millis(4);
/// What passes at each look while the function waits for a server, or for a short timer of its own.
const TICK: Duration = Duration::from_millis(1);

/// What a function may wait for, and the clock that it waits by.
pub(super) struct Surroundings<'a> {
    pub(super) clock: SkippingClock,
    pub(super) dependency: Dependency<'a>,
    pub(super) silence: Silence,
}

pub(super) struct Instance {
    function: Function,
    dial: Arc<Dial>,
}

impl Instance {
    pub(super) fn start(mut command: Command, clock: &SkippingClock) -> Self {
        let dial = clock.attach(&mut command, "backstop-wrap");
        Self { function: Function::start(&mut command), dial }
    }

    /// False once its process has ended, as Node's does after it reports a stray rejection.
    pub(super) fn is_alive(&self) -> bool {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.function.pid()));
        stat.is_ok_and(|stat| !stat.contains(") Z "))
    }

    /// Invokes the function, and kills it if the clock reaches its deadline.
    pub(super) fn invoke(&self, event: String, timeout: Duration, around: &mut Surroundings) -> Outcome {
        let deadline = around.clock.now() + timeout;
        let header = deadline.as_millis().to_string();
        let headers = [("lambda-runtime-deadline-ms", header.as_str())];
        let pid = self.function.pid();
        let mut outcome = thread::scope(|scope| {
            let invocation = scope.spawn(|| self.function.invoke_with_headers(event, PATIENCE, &headers));
            while !invocation.is_finished() {
                if around.clock.now() >= deadline {
                    self.function.kill();
                    break;
                }
                if let Some(time) = around.next_event(self.dial.activity(pid)) {
                    around.clock.skip_to(time.min(deadline));
                    around.dependency.serve(around.clock.now());
                }
                thread::sleep(LOOK_EVERY);
            }
            invocation.join().unwrap()
        });
        assert_ne!(outcome.reply, Reply::TimedOut, "the function is stuck: {}", outcome.logs);
        if around.clock.now() >= deadline {
            outcome.reply = Reply::TimedOut;
        }
        outcome
    }
}

impl Surroundings<'_> {
    /// The time that the clock may skip to, given what the function was just doing.
    fn next_event(&mut self, activity: Activity) -> Option<Timestamp> {
        let now = self.clock.now();
        let stirred = self.dependency.serve(now);
        let Activity::Waiting { alarm } = activity else { return None };
        match (self.dependency.next_answer(), alarm) {
            _ if stirred => None,
            (Some(answer), alarm) => Some(answer.min(alarm.unwrap_or(answer))),
            (None, Some(alarm)) if self.silence.is_awaited() => Some(alarm),
            (None, Some(_)) => Some(now + TICK),
            (None, None) => None,
        }
    }
}
