//! Precompiles the stock policy's code for the target, so that rules policies load with no compilation.

use std::path::PathBuf;
use std::{env, fs};

#[path = "src/sandbox/config.rs"]
mod config;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=stock.wasm");
    let target = env::var("TARGET")?;
    println!("cargo::rustc-env=BACKSTOP_TARGET={target}");

    let wasm = fs::read("stock.wasm")?;
    let engine = config::for_target(&target).and_then(|config| wasmtime::Engine::new(&config));
    let native = engine.and_then(|engine| engine.precompile_component(&wasm)).unwrap_or_else(|error| {
        println!("cargo::warning=the stock policy will be compiled at run time on {target}: {error}");
        Vec::new()
    });
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("stock.cwasm"), native)?)
}
