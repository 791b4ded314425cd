//! A runtime's process together with everything that it starts.
//!
//! Lambda refuses `prctl` and may refuse `setpgid`, and a process can leave its group anyway.
//! So both are used where they work, and /proc finds the processes that they miss.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, setpgid};

/// Bounds the search for processes that were started during the search before it.
const MAX_SEARCHES: usize = 16;

/// Asks that a command gets a process group of its own, and dies if this process is killed outright.
/// Where the second is refused, a runtime ends when its next request fails.
pub(super) fn set_apart(command: &mut Command) {
    let ask = || {
        setpgid(Pid::from_raw(0), Pid::from_raw(0)).ok();
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).ok();
        Ok(())
    };
    // SAFETY: between fork and exec, the closure makes two system calls and allocates nothing.
    unsafe { command.pre_exec(ask) };
}

#[derive(Clone)]
pub(super) struct Family {
    /// The process that we started.
    pub(super) head: Pid,
    /// When it started, which tells it from a later process with its id. None where there is no /proc.
    started: Option<u64>,
    mark: String,
}

impl Family {
    /// `mark` is a `NAME=value` that only this process's environment has. It gives away descendants
    /// whose parents have ended.
    pub(super) fn new(head: u32, mark: String) -> Self {
        let head = Pid::from_raw(head as i32);
        Self { head, started: Process::read(head).map(|process| process.started), mark }
    }

    /// Sends `signal` to each process once.
    pub(super) fn signal(&self, signal: Signal) {
        let outside_group: Vec<_> = self.members().into_iter().filter(|member| member.group != self.head).collect();
        killpg(self.head, signal).ok();
        for member in outside_group {
            kill(member.pid, signal).ok();
        }
    }

    /// Stops every process before it kills any, so that none can start another unseen.
    pub(super) fn kill(&self) {
        let mut stopped = HashSet::new();
        for _ in 0..MAX_SEARCHES {
            let known = stopped.len();
            for member in self.members() {
                kill(member.pid, Signal::SIGSTOP).ok();
                stopped.insert(member.pid);
            }
            if stopped.len() == known {
                break;
            }
        }
        killpg(self.head, Signal::SIGKILL).ok();
        for pid in stopped {
            kill(pid, Signal::SIGKILL).ok();
        }
    }

    fn members(&self) -> Vec<Process> {
        let Some(started) = self.started else { return Vec::new() };
        let mut members = Vec::new();
        let mut others_by_parent: HashMap<Pid, Vec<Process>> = HashMap::new();
        for process in Process::all().filter(|process| process.started >= started) {
            if (process.pid, process.started) == (self.head, started) || process.has_variable(&self.mark) {
                members.push(process);
            } else {
                others_by_parent.entry(process.parent).or_default().push(process);
            }
        }
        let mut visited = 0;
        while let Some(member) = members.get(visited) {
            let children = others_by_parent.remove(&member.pid).unwrap_or_default();
            members.extend(children);
            visited += 1;
        }
        members
    }
}

/// A process, as /proc describes it.
struct Process {
    pid: Pid,
    parent: Pid,
    group: Pid,
    /// In clock ticks since the machine started.
    started: u64,
}

impl Process {
    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::read(Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)))
    }

    fn read(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // proc_pid_stat(5) numbers the fields. The second is a name in brackets, which may hold anything.
        let after_name: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| after_name.get(number - 3)?.parse::<u64>().ok();
        let pid_in = |number| Some(Pid::from_raw(field(number)? as i32));
        Some(Self { pid, parent: pid_in(4)?, group: pid_in(5)?, started: field(22)? })
    }

    fn has_variable(&self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == variable.as_bytes())
    }
}
