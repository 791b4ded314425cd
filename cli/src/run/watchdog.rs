//! Kills running commands if this process is killed outright.
//!
//! Their messages go to another worker, and a command that lived on would finish out of order.
//! The kernel's own means, `PR_SET_PDEATHSIG`, is Linux's alone and misses a command's children.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};

use nix::unistd::Pid;

/// Keeps a list of process groups, and kills them when its input ends, as it does when we do.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
running=' '
while read -r change group; do
    case $change in
    started) running="$running$group " ;;
    ended) running="${running%% "$group" *} ${running#* "$group" }" ;;
    esac
done
for group in $running; do kill -s KILL -- "-$group"; done
"#;

pub(super) struct Watchdog(ChildStdin);

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT, "backstop-watchdog"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // In a group of its own, it outlives a kill of ours.
        let input = shell.process_group(0).spawn()?.stdin.take();
        input.map(Self).ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    pub(super) fn started(&self, group: Pid) {
        self.tell("started", group);
    }

    pub(super) fn ended(&self, group: Pid) {
        self.tell("ended", group);
    }

    /// A line is one write, so lines from several threads do not mix.
    fn tell(&self, change: &str, group: Pid) {
        (&self.0).write_all(format!("{change} {group}\n").as_bytes()).ok();
    }
}
