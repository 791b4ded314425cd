//! `--metrics`, and trace ids in the log.

use std::io::{Read, Write};
use std::net::TcpStream;

use backstop_engine::{Attribute, Content};
use backstop_sim::{Fault, Op};
use backstop_tests::{Front, wait_until};
use serde_json::json;

use crate::rig::Folder;
use crate::server::{Port, ok, reply};

fn get(address: &str, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn a_worker_counts_by_rule_logs_traces_and_says_when_its_broker_is_gone() {
    const X_RAY: &str = "1-5759e988-bd862e3fe1be46a994272793";
    const W3C: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
    let (front, folder, port) = (Front::default(), Folder::with_input(""), Port::new());
    let (queue, _) = front.sqs().create_with_dlq("orders", 5);
    let traced = |parent: &str| [("traceparent".into(), Attribute::text(parent))].into();
    for content in [
        Content::new("good"),
        Content { trace: Some(format!("Root={X_RAY};Sampled=1")), ..Content::new("bad") },
        Content { attributes: traced(&format!("00-{W3C}-00f067aa0ba902b7-01")), ..Content::new("bad") },
        Content { attributes: traced("00-someone's address-01"), ..Content::new("bad") },
    ] {
        front.sqs().put(&queue, content).unwrap();
    }
    let words = format!("run orders --metrics 127.0.0.1:0 {}", port.flag());
    let _worker = folder.start(&mut folder.backstop(front.endpoint(), &words));
    let address = folder.await_event("metrics_served")["address"].as_str().unwrap().to_owned();
    let await_lines = |path: &str, lines: &[&str]| {
        wait_until(&format!("{path} has {lines:?}"), || lines.iter().all(|line| get(&address, path).contains(line)));
    };
    await_lines("/health", &[" 200 OK", r#""handler_listening":false"#]);

    port.serve(|request| if request.body == "bad" { reply(422, "", "") } else { ok() });
    await_lines(
        "/metrics",
        &[
            "backstop_handled_total{queue=\"orders\"} 1\n",
            "backstop_parked_total{queue=\"orders\",rule=\"stock/http-4xx\"} 3\n",
            "backstop_permanent_failures_total{queue=\"orders\",rule=\"stock/http-4xx\"} 3\n",
            "backstop_handler_listening{queue=\"orders\"} 1\n",
        ],
    );
    let mut traces: Vec<_> = folder.events("decision").iter().map(|line| line["trace_id"].clone()).collect();
    traces.sort_by_key(ToString::to_string);
    assert_eq!(json!(traces), json!([X_RAY, W3C, null]));

    front.sqs().fail(Op::Describe, Fault::unavailable());
    await_lines("/health", &[" 503 ", r#""broker_reachable":false"#]);
    front.sqs().heal();
    await_lines("/health", &[" 200 OK"]);
}

#[test]
fn an_address_that_cannot_be_served_stops_the_start() {
    let folder = Folder::with_input("1\n");
    assert_eq!(folder.start(&mut folder.trial("--metrics 9464 -- true")).status().code(), Some(1));
    assert!(folder.read("log").contains("give a free HOST:PORT"));
}
