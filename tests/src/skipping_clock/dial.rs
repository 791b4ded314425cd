//! The file through which one function reads the clock, and says what it is waiting for.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use backstop_engine::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// The places of the fields that shim.c declares.
const NOW: u64 = 0;
const ALARM: u64 = 8;
const NEWEST_PROCESS: u64 = 16;
const SIZE: u64 = 24;

/// What a function is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// It has something to do now, so the clock should wait for it.
    Busy,
    /// It sleeps until someone answers it, or until its alarm.
    Waiting {
        /// Its next timer.
        alarm: Option<Timestamp>,
    },
}

/// One function's view of a [`SkippingClock`](super::SkippingClock).
pub struct Dial(NamedTempFile);

impl Dial {
    pub(super) fn new(now: Timestamp) -> Self {
        let dial = Self(NamedTempFile::new().expect("a file for the clock"));
        dial.0.as_file().set_len(SIZE).expect("room for the clock");
        dial.show(now);
        dial
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(super) fn show(&self, now: Timestamp) {
        self.0.as_file().write_all_at(&now.as_millis().to_ne_bytes(), NOW).expect("the clock's file");
    }

    /// What the function whose first process is `pid` is doing, going by that process and its newest child.
    /// If its alarm is due, this wakes it.
    pub fn activity(&self, pid: u32) -> Activity {
        // Twice, because a thread that has been looked at may be woken by one that then goes to sleep.
        let first = self.glance(pid);
        if first != Activity::Busy && first == self.glance(pid) { first } else { Activity::Busy }
    }

    fn glance(&self, pid: u32) -> Activity {
        let alarm = self.read(ALARM);
        if (1..=self.read(NOW)).contains(&alarm) {
            // Fails only if it has gone.
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGURG);
            return Activity::Busy;
        }
        if is_busy(pid.into()) || is_busy(self.read(NEWEST_PROCESS)) {
            return Activity::Busy;
        }
        Activity::Waiting { alarm: (alarm > 0).then(|| Timestamp::from_millis(alarm)) }
    }

    fn read(&self, field: u64) -> u64 {
        let mut bytes = [0; 8];
        self.0.as_file().read_exact_at(&mut bytes, field).expect("the clock's file");
        u64::from_ne_bytes(bytes)
    }
}

/// Whether a process has a thread that is neither asleep nor dead.
fn is_busy(pid: u64) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.rsplit_once(") ").is_some_and(|(_name, state)| !state.starts_with(['S', 'Z'])))
}
