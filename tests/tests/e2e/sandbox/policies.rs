//! Policies run without `memfd_create` and `membarrier`, and with nowhere to keep compiled code.

use std::fs;

use backstop_tests::repository;
use tempfile::TempDir;

use super::{Scene, rust_function};

#[test]
fn the_precompiled_stock_policy_parks() {
    let scene = Scene::new();
    let outcome = scene.deliver_poison(&mut rust_function(scene.front.endpoint()));
    assert_eq!(scene.dead_letters().len(), 1, "{outcome:#?}");
}

#[test]
fn a_compiled_policy_parks_whether_or_not_its_cache_can_be_written() {
    let (temporary, read_only) = (TempDir::new().unwrap(), TempDir::new_in("/dev/shm").unwrap());
    let (policy, writable) = (temporary.path().join("policy.wasm"), temporary.path().join("cache"));
    // With one more custom section, the stock code is no longer recognised, and must be compiled.
    let stock = fs::read(repository().join("host/stock.wasm")).unwrap();
    fs::write(&policy, [&stock[..8], b"\0\x02\x01x", &stock[8..]].concat()).unwrap();

    for (cache, entries) in [(read_only.path(), 0), (&writable, 1), (&writable, 1)] {
        let scene = Scene::new();
        let mut function = rust_function(scene.front.endpoint());
        function.env("BACKSTOP_POLICY", &policy).env("BACKSTOP_POLICY_CACHE", cache);
        let outcome = scene.deliver_poison(function.env("BACKSTOP_POLICY_TIMEOUT", "50s"));
        assert_eq!(scene.dead_letters().len(), 1, "{outcome:#?}");
        assert_eq!(outcome.logs.contains("policy_not_cached"), entries == 0);
        assert_eq!(fs::read_dir(cache).unwrap().count(), entries);
    }
}
