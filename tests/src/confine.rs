//! The restrictions of Lambda's sandbox. They need no privilege, and they bind root too.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::process::Process;

/// Lambda is known to refuse the first, and may refuse the others.
/// With no way out of its process group, all that a function starts can be frozen with it.
const REFUSED_CALLS: [libc::c_long; 5] =
    [libc::SYS_prctl, libc::SYS_setpgid, libc::SYS_setsid, libc::SYS_memfd_create, libc::SYS_membarrier];

pub(crate) fn spawn_confined(command: &mut Command) -> Process {
    let filter = refusing_filter().expect("a seccomp filter");
    // SAFETY: it makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(move || install(&filter)) };
    // Landlock binds a thread and its children for good, so it gets a thread of its own.
    let spawn = || {
        write_only_temporary_files().expect("Landlock, which needs Linux 6.2 or later");
        Process::spawn(command)
    };
    std::thread::scope(|scope| scope.spawn(spawn).join()).expect("the function starts")
}

fn refusing_filter() -> Result<BpfProgram> {
    let calls = REFUSED_CALLS.map(|call| (call, Vec::new())).into();
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    Ok(SeccompFilter::new(calls, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

fn install(filter: &BpfProgram) -> io::Result<()> {
    match seccompiler::apply_filter(filter) {
        // A command that is started again has this hook twice, and the first filter refuses the second.
        Ok(()) | Err(seccompiler::Error::Prctl(_)) => Ok(()),
        Err(_) => Err(io::Error::last_os_error()),
    }
}

fn write_only_temporary_files() -> Result<()> {
    // The third version is the first that covers truncation.
    let writing = AccessFs::from_write(ABI::V3);
    let writable = path_beneath_rules([std::env::temp_dir(), PathBuf::from("/dev/null")], writing);
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writing)?;
    ruleset.create()?.add_rules(writable)?.restrict_self()?;
    Ok(())
}
