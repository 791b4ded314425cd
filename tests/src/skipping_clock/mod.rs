//! A clock that real processes follow, and that moves only when a test moves it.

mod dial;

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock, Weak};

use backstop_driver::Clock;
use backstop_engine::Timestamp;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::repository;
pub use dial::{Activity, Dial};

/// The library that puts a process on the clock, compiled once for each run of the tests.
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = std::env::current_exe().expect("the path of this program");
    let library = program.with_file_name("skipping-clock.so");
    // Under another name at first, since another run may be using the library.
    let draft = NamedTempFile::new_in(program.parent().expect("a build folder")).expect("a file for the shim");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-O2", "-o"]).arg(draft.path());
    let status = cc.arg(repository().join("tests/src/skipping_clock/shim.c")).status().expect("a C compiler");
    assert!(status.success(), "cannot compile the clock's shim");
    draft.persist(&library).expect("a place for the shim");
    library
});

/// One time for a model of SQS and for any number of functions, so that hours pass at once and a busy machine
/// changes nothing. Clones share it. It needs Linux, and programs that link the C library dynamically.
///
/// ```
/// # use {backstop_sim::Sqs, backstop_tests::SkippingClock, std::process::Command, std::time::Duration};
/// let clock = SkippingClock::default();
/// let sqs = Sqs::new(clock.clock());
/// let mut date = Command::new("date");
/// let _dial = clock.attach(date.arg("+%s"), "date");
///
/// clock.skip_to(clock.now() + Duration::from_hours(5));
/// let told = String::from_utf8(date.output().unwrap().stdout).unwrap();
/// assert_eq!(told.trim(), (sqs.clock().now().as_millis() / 1000).to_string());
/// ```
#[derive(Clone)]
pub struct SkippingClock(Arc<Mutex<State>>);

struct State {
    now: Timestamp,
    dials: Vec<Weak<Dial>>,
}

impl Default for SkippingClock {
    /// Stopped at the present.
    fn default() -> Self {
        Self(Arc::new(Mutex::new(State { now: Clock::default().now(), dials: Vec::new() })))
    }
}

impl SkippingClock {
    /// The time.
    pub fn now(&self) -> Timestamp {
        self.0.lock().now
    }

    /// The same time, for a model.
    pub fn clock(&self) -> Clock {
        let this = self.clone();
        Clock::new(move || this.now())
    }

    /// Moves forward to `time`, unless that has passed.
    pub fn skip_to(&self, time: Timestamp) {
        let mut state = self.0.lock();
        let now = state.now.max(time);
        state.now = now;
        state.dials.retain(|dial| dial.upgrade().inspect(|dial| dial.show(now)).is_some());
    }

    /// Puts `command` and its children on this clock for as long as the dial is kept.
    ///
    /// All of them read the date from it. In the one whose file is named `timed_program`, tokio's timers follow
    /// it too. A function must be given its deadline by this clock, in `Lambda-Runtime-Deadline-Ms`.
    pub fn attach(&self, command: &mut Command, timed_program: &str) -> Arc<Dial> {
        command.env("LD_PRELOAD", &*SHIM).env("SKIPPING_CLOCK_PROGRAM", timed_program);
        let mut state = self.0.lock();
        let dial = Arc::new(Dial::new(state.now));
        command.env("SKIPPING_CLOCK_DIAL", dial.path());
        state.dials.push(Arc::downgrade(&dial));
        dial
    }
}
