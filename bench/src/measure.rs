//! What a function's processes have used, as Linux counts it.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

pub(crate) fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples.get(samples.len() / 2).copied().unwrap_or_default()
}

/// The CPU time of a process and its living descendants, with all their threads.
pub(crate) fn cpu_time(pid: u32) -> Result<Duration> {
    family(pid)?.into_iter().map(process_cpu_time).sum()
}

/// The resident bytes of a process and its descendants.
pub(crate) fn resident(pid: u32) -> Result<u64> {
    family(pid)?.into_iter().map(|pid| status_bytes(pid, "VmRSS:")).sum()
}

/// The part of [`resident`] that is not pages of files, which the kernel can drop and read again.
pub(crate) fn anonymous(pid: u32) -> Result<u64> {
    family(pid)?.into_iter().map(|pid| status_bytes(pid, "RssAnon:")).sum()
}

/// The most bytes that one process has had resident.
pub(crate) fn peak_resident(pid: u32) -> Result<u64> {
    status_bytes(pid, "VmHWM:")
}

fn status_bytes(pid: u32, field: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).context("the process has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}

fn family(pid: u32) -> Result<Vec<u32>> {
    let mut pids = vec![pid];
    for thread in fs::read_dir(format!("/proc/{pid}/task")).context("the benchmarks need Linux's /proc")? {
        // A thread may end while we look.
        for child in fs::read_to_string(thread?.path().join("children")).unwrap_or_default().split_whitespace() {
            pids.extend(family(child.parse()?)?);
        }
    }
    Ok(pids)
}

#[cfg(target_os = "linux")]
fn process_cpu_time(pid: u32) -> Result<Duration> {
    Ok(nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.try_into()?))?.now()?.into())
}

#[cfg(not(target_os = "linux"))]
fn process_cpu_time(_: u32) -> Result<Duration> {
    anyhow::bail!("the benchmarks need Linux")
}
