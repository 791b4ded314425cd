//! A row for each rule of planning.

use std::time::Duration;

use backstop_engine::*;

use crate::rig::*;

/// One message, `a1`, that fails and is to be retried in 10 s, unless a row changes that.
struct Scene {
    rig: Rig,
    message: Delivery,
    failure: Failure,
    verdict: Result<Verdict, String>,
    /// Whether `a2` is behind it.
    follower: bool,
    out_of_time: bool,
    refuses_copies: bool,
    refuses_parks: bool,
    refuses_hides: bool,
}

impl Scene {
    fn says(&mut self, class: Class, action: Action, rule: &str) {
        self.verdict = Ok(verdict(class, action, rule));
    }

    fn poison(&mut self) {
        self.says(Class::Permanent, Action::Park, "poison");
    }

    fn stock_gives_up(&mut self) {
        self.verdict = Ok(Verdict { attempt_limit: Some(3), ..verdict(Class::Unknown, Action::Park, "stock/unknown") });
    }

    fn unexplained(&mut self) {
        self.failure = Failure::unexplained();
        self.says(Class::Unknown, Action::RetryAfter(seconds(5)), "stock/unknown");
    }

    fn receive(&mut self, count: u32) {
        self.message.receive_count = count;
    }

    fn aged(&mut self, age: Duration) {
        (self.message.sent_at, self.message.first_received_at) = (NOW - age, NOW - age);
    }

    fn copied(&mut self, context: Context) {
        let context = Context { state: State::Copy, id: "a1".into(), at: self.message.sent_at, ..context };
        self.message.content = context.attach_to(&self.message.content, &LIMITS).unwrap();
    }

    fn no_dlq(&mut self) {
        (self.rig.queue().dead_letters, self.rig.queue().max_receives) = (None, None);
    }

    fn waits(&mut self, wait: Wait) {
        (self.rig.queue().wait, self.rig.queue().max_receives, self.rig.queue().limits) = (wait, None, Limits::NONE);
    }

    fn fifo(&mut self) {
        self.rig.make_fifo();
        self.follower = true;
    }

    fn incident(&mut self) {
        self.failure = Failure::default();
        self.rig.fail_others(8, verdict(Class::Unknown, Action::RetryAfter(seconds(5)), "odd"));
    }

    fn spend_budget(&mut self) {
        self.rig.settings.guard.park_budget = 1;
        self.rig.fail_others(1, verdict(Class::Permanent, Action::Park, "poison"));
    }

    /// What was done, in order, and then each message's outcome.
    fn play(mut self) -> String {
        let follower = self.follower.then(|| Delivery { receive_count: self.message.receive_count, ..delivery("a2") });
        let deliveries: Vec<_> = std::iter::once(self.message.clone()).chain(follower).collect();
        let (rig, mut story) = (&mut self.rig, Vec::new());
        let mut batch = rig.batch(deliveries.clone());
        if self.out_of_time {
            batch.close();
        }
        while !batch.is_settled() {
            for job in rig.call(&mut batch) {
                story.push(format!("run {}", job.message.id()));
                let failed = Ending::Failed(self.failure.clone().into());
                rig.end(&mut batch, &job, if job.position == 0 { failed } else { Ending::Succeeded });
            }
            rig.judge(&mut batch, &self.verdict);
            let Plan { sends, hides } = rig.plan(&mut batch);
            for Planned { position, to, outgoing } in sends {
                let (word, refused) = match to {
                    Destination::Source => (format!("copy for {}s", outgoing.delay.as_secs()), self.refuses_copies),
                    Destination::DeadLetters => ("send to the DLQ".into(), self.refuses_parks),
                };
                story.push(word);
                batch.sent(position, if refused { Err("refused".into()) } else { Ok(()) }, NOW);
            }
            story.extend(hides.iter().map(|(_, receipt, span)| format!("hide {receipt} {}s", span.as_secs())));
            let answer = if self.refuses_hides { Err("refused".to_owned()) } else { Ok(()) };
            batch.hidden(hides.iter().map(|hide| (hide.0, answer.clone())).collect(), rig.tracker());
        }
        let outcomes: Vec<_> = batch.finish(rig.tracker()).iter().map(|decision| words(&decision.outcome)).collect();
        format!("{} => {}", story.join(", "), outcomes.join(", ")).trim().to_owned()
    }
}

fn words(outcome: &Outcome) -> String {
    let why = match outcome {
        Outcome::Parked { reason, .. } | Outcome::Stuck { reason } => format!(" {reason}"),
        Outcome::Waiting { hold: Some(cause), .. } => format!(" {}", cause.as_str()),
        _ => String::new(),
    };
    format!("{}{why}, {}", outcome.name(), if outcome.releases() { "gone" } else { "stays" })
}

type Row = (&'static str, fn(&mut Scene), &'static str);

fn check(rows: &[Row]) {
    let mut wrong = Vec::new();
    for (rule, change, expected) in rows {
        let mut scene = Scene {
            rig: Rig::default(),
            message: delivery("a1"),
            failure: Failure::new("Error", "it failed"),
            verdict: Ok(verdict(Class::Transient, Action::RetryAfter(seconds(10)), "flaky")),
            follower: false,
            out_of_time: false,
            refuses_copies: false,
            refuses_parks: false,
            refuses_hides: false,
        };
        change(&mut scene);
        let story = scene.play();
        if story != *expected {
            wrong.push(format!("{rule}\n  expected: {expected}\n       got: {story}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const ALMOST_EXPIRED: Duration = Duration::from_hours(91);

#[test]
#[rustfmt::skip]
fn verdicts() {
    check(&[
        ("a retry hides", |_| {}, "run a1, hide a1 10s => retry, stays"),
        ("poison is parked", Scene::poison, "run a1, send to the DLQ => parked permanent, gone"),
        ("a rule that gives up parks", |s| s.says(Class::Unknown, Action::Park, "mine"), "run a1, send to the DLQ => parked exhausted, gone"),
        ("no verdict is a retry", |s| s.verdict = Err("trap".into()), "run a1, hide a1 15s => retry, stays"),
        ("a discard needs leave", |s| s.says(Class::Permanent, Action::Discard, "mine"), "run a1, send to the DLQ => parked discard-refused, gone"),
        ("with leave, it is a discard", |s| { s.says(Class::Permanent, Action::Discard, "mine"); s.rig.settings.allow_discard = true }, "run a1 => discarded, gone"),
        ("a quick retry that cannot be made backs off", |s| { s.says(Class::Transient, Action::RetryNow, "mine"); s.rig.settings.quick_retries = 0; s.receive(3) }, "run a1, hide a1 8s => retry, stays"),
        ("the ceiling on attempts parks", |s| { s.rig.settings.max_attempts = 2; s.receive(2) }, "run a1, send to the DLQ => parked ceiling, gone"),
        ("the usual ceiling gives way to the queue", |s| { s.rig.queue().max_receives = Some(500); s.receive(100) }, "run a1, hide a1 10s => retry, stays"),
        ("the ceiling on age parks", |s| { s.rig.settings.max_age = Some(seconds(60)); s.aged(seconds(60)) }, "run a1, send to the DLQ => parked ceiling, gone"),
        ("the ceiling on a wait cuts it", |s| s.rig.settings.max_delay = seconds(4), "run a1, hide a1 4s => retry, stays"),
        ("a wait stays within the cap on hiding", |s| s.says(Class::Transient, Action::RetryAfter(seconds(86_400)), "mine"), "run a1, hide a1 42600s => retry, stays"),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_is_not_understood_gets_what_its_queue_would_give() {
    check(&[
        ("an unknown error keeps the queue's receives", |s| { s.stock_gives_up(); s.receive(3) }, "run a1, hide a1 180s => retry, stays"),
        ("so does a transient one that the stock rules give up on", |s| { s.stock_gives_up(); s.verdict.as_mut().unwrap().class = Class::Transient; s.receive(3) }, "run a1, hide a1 180s => retry, stays"),
        ("and the queue's time", |s| { s.stock_gives_up(); s.copied(Context { attempts: 5, step: 5, hops: 1, ..Context::default() }) }, "run a1, hide a1 180s => retry, stays"),
        ("then it is parked", |s| { s.stock_gives_up(); s.aged(seconds(720)); s.copied(Context { attempts: 5, step: 5, hops: 1, ..Context::default() }) }, "run a1, send to the DLQ => parked exhausted, gone"),
        ("throttled receives are not its attempts", |s| { s.stock_gives_up(); s.aged(seconds(720)); s.receive(5) }, "run a1, copy for 180s => retry, gone"),
        ("a record listed with no error is left alone", Scene::unexplained, "run a1 => retry, stays"),
        ("until its last receive", |s| { s.unexplained(); s.receive(5) }, "run a1, send to the DLQ => parked exhausted, gone"),
        ("on FIFO, even then", |s| { s.fifo(); s.unexplained(); s.receive(5) }, "run a1 => retry, stays, held behind, stays"),
        ("unless a rule speaks for it", |s| { s.unexplained(); s.poison() }, "run a1, send to the DLQ => parked permanent, gone"),
        ("a queue that cannot be described is left alone", |s| s.rig.queue = Err("denied".into()), "run a1 => retry, stays"),
        ("and keeps its poison", |s| { s.rig.queue = Err("denied".into()); s.poison() }, "run a1 => stuck permanent, stays"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_last_receive() {
    check(&[
        ("a retry becomes a copy", |s| s.receive(5), "run a1, copy for 10s => retry, gone"),
        ("a long wait goes past the longest delay", |s| { s.receive(5); s.says(Class::Transient, Action::RetryAfter(seconds(3600)), "mine") }, "run a1, copy for 900s => retry, gone"),
        ("so a copy that comes early waits on", |s| s.copied(Context { not_before: Some(NOW + seconds(2700)), ..Context::default() }), "hide a1 2700s => held early, stays"),
        ("an untried message is copied", |s| { s.receive(5); s.out_of_time = true }, "copy for 0s => held deadline, gone"),
        ("a refused copy becomes a park", |s| { s.receive(5); s.refuses_copies = true }, "run a1, copy for 10s, send to the DLQ => parked copy-refused, gone"),
        ("copies run out", |s| { s.receive(5); s.copied(Context { hops: 12, ..Context::default() }) }, "run a1, send to the DLQ => parked out-of-hops, gone"),
        ("a copy needs room for its history", |s| { s.receive(5); s.rig.queue().limits.message_bytes = 10 }, "run a1, send to the DLQ => parked no-room, gone"),
        ("a refused park leaves the message", |s| { s.poison(); s.refuses_parks = true }, "run a1, send to the DLQ => stuck permanent, stays"),
    ]);
}

#[test]
#[rustfmt::skip]
fn retention() {
    check(&[
        ("a wait ends in time", |s| { s.aged(Duration::from_hours(90) - seconds(4)) }, "run a1, hide a1 4s => retry, stays"),
        ("then the message is parked", |s| s.aged(ALMOST_EXPIRED), "run a1, send to the DLQ => parked retention, gone"),
        ("a held message is run first", |s| { s.aged(ALMOST_EXPIRED); s.rig.open_breaker() }, "run a1, send to the DLQ => parked retention, gone"),
        ("an untried one is copied", |s| { s.aged(ALMOST_EXPIRED); s.out_of_time = true }, "copy for 0s => held deadline, gone"),
        ("with no DLQ it is copied", |s| { s.aged(ALMOST_EXPIRED); s.no_dlq() }, "run a1, copy for 10s => retry, gone"),
        ("with no copy either, it is not hidden", |s| { s.aged(ALMOST_EXPIRED); s.no_dlq(); s.refuses_copies = true }, "run a1, copy for 10s => retry, stays"),
        ("with no DLQ, poison waits", |s| { s.poison(); s.no_dlq() }, "run a1, hide a1 60s => stuck permanent, stays"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_guard() {
    check(&[
        ("an open breaker holds", |s| s.rig.open_breaker(), "hide a1 70s => held breaker, stays"),
        ("a hold that is refused becomes a run", |s| { s.rig.open_breaker(); s.refuses_hides = true }, "hide a1 70s, run a1, hide a1 70s => retry, stays"),
        ("nothing is held on a queue that cannot be described", |s| { s.rig.open_breaker(); s.rig.queue = Err("denied".into()) }, "run a1 => retry, stays"),
        ("a held message that cannot wait is run", |s| { s.rig.open_breaker(); s.receive(5); s.copied(Context { hops: 12, ..Context::default() }) }, "run a1, send to the DLQ => parked out-of-hops, gone"),
        ("a long outage is told to other instances", |s| { s.rig.open_breaker(); s.aged(Duration::from_hours(2)) }, "copy for 360s => held breaker, gone"),
        ("nothing is exhausted in an outage", |s| { s.rig.open_breaker(); s.rig.now = NOW + seconds(30); s.says(Class::Transient, Action::Park, "mine") }, "run a1, hide a1 60s => held breaker, stays"),
        ("nor in an incident", |s| { s.incident(); s.says(Class::Unknown, Action::Park, "mine") }, "run a1, hide a1 70s => held incident, stays"),
        ("but for another cause", |s| { s.incident(); s.failure = Failure::new("Other", "no"); s.says(Class::Unknown, Action::Park, "mine") }, "run a1, send to the DLQ => parked exhausted, gone"),
        ("or after twelve hours", |s| { s.incident(); s.aged(Duration::from_hours(12)); s.says(Class::Unknown, Action::Park, "mine") }, "run a1, send to the DLQ => parked exhausted, gone"),
        ("an empty budget holds poison", |s| { s.spend_budget(); s.poison() }, "run a1, hide a1 70s => held park-budget, stays"),
        ("but not what is no sign of an outage", |s| { s.spend_budget(); s.poison(); s.verdict.as_mut().unwrap().sign_of_outage = false }, "run a1, send to the DLQ => parked permanent, gone"),
    ]);
}

#[test]
#[rustfmt::skip]
fn order() {
    check(&[
        ("a group waits behind a retry", Scene::fifo, "run a1, hide a1 10s, hide a2 10s => retry, stays, held behind, stays"),
        ("and goes on after a park", |s| { s.fifo(); s.poison() }, "run a1, send to the DLQ, run a2 => parked permanent, gone, handled, gone"),
        ("but only a confirmed one", |s| { s.fifo(); s.poison(); s.refuses_parks = true }, "run a1, send to the DLQ => stuck permanent, stays, held behind, stays"),
        ("stall holds the group", |s| { s.fifo(); s.poison(); s.rig.settings.order = Order::Stall }, "run a1, hide a1 167s, hide a2 167s => held stalled, stays, held behind, stays"),
        ("FIFO makes no copy", |s| { s.fifo(); s.receive(5) }, "run a1, send to the DLQ, run a2 => parked last-receive, gone, handled, gone"),
        ("its last receive comes no sooner than the queue's", |s| { s.fifo(); s.stock_gives_up(); s.verdict.as_mut().unwrap().sign_of_outage = false; s.receive(4); s.aged(seconds(20)) }, "run a1, hide a1 700s, hide a2 700s => retry, stays, held behind, stays"),
        ("a refused hold runs the group", |s| { s.fifo(); s.rig.open_breaker(); s.refuses_hides = true; s.poison() }, "hide a1 167s, hide a2 167s, run a1, send to the DLQ, run a2 => parked permanent, gone, handled, gone"),
    ]);
}

#[test]
#[rustfmt::skip]
fn other_ways_to_wait() {
    check(&[
        ("a retry is requeued", |s| s.waits(Wait::Requeue), "run a1, copy for 10s => retry, gone"),
        ("and so is a copy that came early", |s| { s.waits(Wait::Requeue); s.copied(Context { not_before: Some(NOW + seconds(9)), ..Context::default() }) }, "copy for 9s => held early, gone"),
        ("a refused copy waits in place", |s| { s.waits(Wait::Requeue); s.refuses_copies = true }, "run a1, copy for 10s, hide a1 10s => retry, stays"),
        ("so does an ordered message", |s| { s.fifo(); s.waits(Wait::Requeue) }, "run a1, hide a1 10s, hide a2 10s => retry, stays, held behind, stays"),
        ("but not a keyless one beside it", |s| { s.fifo(); s.waits(Wait::Requeue); s.message.content.group = None }, "run a1, copy for 10s, run a2 => retry, gone, handled, gone"),
        ("an outage copies nothing", |s| { s.waits(Wait::Requeue); s.rig.open_breaker() }, "hide a1 60s => held breaker, stays"),
        ("nor does a source that waits in place", |s| s.waits(Wait::InPlace), "run a1, hide a1 10s => retry, stays"),
    ]);
}
