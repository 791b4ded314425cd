//! Memory over many swaps. It has a process to itself, so that other tests do not show in the count.
#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "host/components.rs"]
mod components;
#[allow(dead_code)]
#[path = "host/support.rs"]
mod support;

use std::fs;

use backstop_host::{LivePolicy, with_settings};

use support::{Hands, ask, at, denied_aws, ledger};

/// Resident kilobytes, mappings and open files.
fn footprint() -> [usize; 3] {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    [
        resident.trim_end_matches("kB").trim().parse().unwrap(),
        fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
        fs::read_dir("/proc/self/fd").unwrap().count(),
    ]
}

#[tokio::test]
async fn a_thousand_swaps_leave_memory_flat() {
    const WARM_UP: u32 = 100;
    let file = tempfile::NamedTempFile::new().unwrap();
    let policy = LivePolicy::new(Hands::default().settings(at(file.path())), denied_aws());
    let (rules, code) = ([ledger(1, "permanent"), ledger(2, "transient")], components::with_classify(""));

    let mut before = [0; 3];
    for swap in 0..WARM_UP + 1000 {
        // Rules share the stock code; every fourth candidate is code, which is compiled afresh.
        let compiled = with_settings(&code, &swap.to_le_bytes()).unwrap();
        fs::write(&file, if swap % 4 == 0 { &compiled } else { &rules[swap as usize % 2] }).unwrap();
        let version = policy.check().await.unwrap();
        let answer = ask(&policy).await;
        assert!(answer.policy == version && answer.verdict.is_ok());
        if swap + 1 == WARM_UP {
            before = footprint();
        }
    }
    let after = footprint();
    println!("resident kB, mappings and open files: {before:?} before, {after:?} after");
    assert_eq!(backstop_engine::Policies::take_news(&policy).swaps, WARM_UP + 999);
    // One leaked policy in each swap would add over 10 MB, or 750 mappings.
    assert!(after[0] < before[0] + 5000 && after[1] < before[1] + 50 && after[2] < before[2] + 5);
}
