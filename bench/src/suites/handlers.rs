//! `backstop run` on the embedded queue: a web server beside a command, neither of which does anything.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::ListenerExt;
use backstop_tests::{backstop, no_aws};
use bytes::Bytes;
use serde_json::Value;

use crate::Bench;
use crate::table::Table;

const BODY_BYTES: usize = 100;

pub(super) fn run(bench: &Bench) -> Result<()> {
    let (for_command, for_server) = bench.pick((10_000, 200_000), (1000, 20_000));
    let url = format!("http://{}", start_server()?);
    println!("Bodies of {BODY_BYTES} B, with the default settings. The server shares the machine.\n");
    let command = rate(bench, for_command, &["--", "true"])?;
    let server = rate(bench, for_server, &["--http", &url])?;
    let mut table = Table::new(["Handler", "Messages", "Handled a second", "Against the command"]);
    for (name, messages, rate) in [("`-- true`", for_command, command), ("`--http`", for_server, server)] {
        table.row([name.into(), messages.to_string(), format!("{rate:.0}"), format!("{:.1}x", rate / command)]);
    }
    table.print();
    Ok(())
}

/// It has one thread, like most handlers, and lasts as long as the process.
fn start_server() -> Result<SocketAddr> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
    let routes = axum::Router::new().route("/", post(async |_: Bytes| StatusCode::NO_CONTENT));
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, routes).await }));
    Ok(address)
}

/// The run's own clock starts once the input is loaded.
fn rate(bench: &Bench, messages: usize, handler: &[&str]) -> Result<f64> {
    // The system's temporary folder may be in memory, where a flush costs nothing.
    let folder = tempfile::tempdir_in(&bench.peers)?;
    let line = format!("{{\"note\":\"{}\"}}\n", "x".repeat(BODY_BYTES - r#"{"note":""}"#.len()));
    std::fs::write(folder.path().join("input"), line.repeat(messages))?;
    let mut run = backstop(no_aws());
    let output = run.current_dir(&folder).args(["--json", "run", "--input", "input"]).args(handler).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let summary: Value = serde_json::from_slice(&output.stdout)?;
    ensure!(summary["handled"] == messages && summary["left_on_queue"] == 0, "not all were handled: {summary}");
    Ok(messages as f64 / summary["elapsed_s"].as_f64().context("the summary has no time")?)
}
