//! Benchmarks of Backstop beside its peers. `bench/run` installs, builds and starts them.

mod measure;
mod sides;
mod suites;
mod table;
mod traffic;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use backstop_tests::repository;
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

use suites::SUITES;

/// Measures Backstop and its peers in turns, and prints Markdown tables.
///
/// A ratio is the peer's figure over Backstop's, so above 1 Backstop is ahead.
#[derive(Parser)]
#[command(name = "bench/run")]
struct Bench {
    /// The suites to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(SUITES.iter().map(|s| PossibleValue::new(s.name).help(s.about))))]
    suites: Vec<String>,
    /// Take fewer samples of fewer cases
    #[arg(long)]
    quick: bool,
    /// Where bench/install put the peers
    #[arg(long, env = "BACKSTOP_PEERS", default_value = "target/peers")]
    peers: PathBuf,
    /// Where scripts/package put the layer's and the example's binaries
    #[arg(long, default_value_t = format!("dist/{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "x86_64" }))]
    functions: String,
}

impl Bench {
    /// A Lambda binary as it is deployed, such as `backstop-wrap`.
    fn packaged(&self, name: &str) -> PathBuf {
        let path = repository().join(&self.functions).join(name).join("bootstrap");
        assert!(path.is_file(), "{} is not built: run scripts/package", path.display());
        path
    }

    /// `full`, or `quick` in a quick run.
    fn pick<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }
}

fn main() -> Result<()> {
    let mut bench = Bench::parse();
    bench.peers = bench.peers.canonicalize().context("the peers are not installed: run bench/install")?;
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its times mean nothing.");
    }
    for suite in SUITES.iter().filter(|suite| bench.suites.is_empty() || bench.suites.iter().any(|s| s == suite.name)) {
        println!("## {}: {}\n", suite.name, suite.about);
        let start = Instant::now();
        (suite.run)(&bench).with_context(|| format!("the suite {} failed", suite.name))?;
        eprintln!("{} took {:.0?}\n", suite.name, start.elapsed());
    }
    Ok(())
}
