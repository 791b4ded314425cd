//! A child process that takes its own children with it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

pub(crate) struct Process {
    child: Child,
    killed: bool,
    output: NamedTempFile,
}

impl Process {
    /// Starts `command` in a process group of its own, with its output going to a file.
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().expect("a file for the output");
        let sink = || File::options().append(true).open(output.path()).expect("the output file");
        let child = command.process_group(0).stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, killed: false, output }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child's status")
    }

    /// Its stdout and stderr from byte `from` on.
    pub(crate) fn output(&mut self, from: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.output.seek(SeekFrom::Start(from)).and_then(|_| self.output.read_to_end(&mut bytes)).expect("the output");
        bytes
    }

    /// Sends `signal` to it and to all that it has started.
    pub(crate) fn signal_all(&self, signal: Signal) {
        if !self.killed {
            // Fails only if they have all gone.
            let _ = killpg(Pid::from_raw(self.id() as i32), signal);
        }
    }

    pub(crate) fn kill(&mut self) {
        self.signal_all(Signal::SIGKILL);
        if !std::mem::replace(&mut self.killed, true) {
            // Fails only if it has already gone.
            let _ = self.child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output(0);
            let tail = &output[output.len().saturating_sub(8192)..];
            eprintln!("--- last output of process {}\n{}", self.id(), String::from_utf8_lossy(tail));
        }
    }
}
