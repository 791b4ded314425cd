//! The compiler's settings. `build.rs` shares this file, since precompiled code loads only under the same ones.

use wasmtime::Config;

/// The settings for `target`. Naming it keeps the code to features that every such CPU has.
pub(crate) fn for_target(target: &str) -> wasmtime::Result<Config> {
    let mut config = Config::new();
    config
        .target(target)?
        .consume_fuel(true)
        // Fuel does not measure time: a loop that misses the cache can spend minutes on it.
        .epoch_interruption(true)
        // Well inside the 2 MiB stack of a thread.
        .max_wasm_stack(512 << 10)
        // Copy-on-write needs memfd_create, which Lambda may refuse.
        .memory_init_cow(false)
        // These serve only backtraces and debuggers, and cost load time and memory.
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .debug_symbols(false);
    Ok(config)
}
