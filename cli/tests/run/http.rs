//! `--http`.

use std::collections::HashSet;
use std::io::{BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::rig::{Folder, figures, numbers};
use crate::server::{Port, Request, ok, reply};

#[test]
fn each_body_is_posted_whole_over_connections_that_are_kept() {
    let (folder, port) = (Folder::with_input(numbers(99) + "{\"a\": \"é\"}\n"), Port::new());
    let mut trial = folder.trial(&format!("{} --concurrency 2 --attribute tenant_id=acme", port.flag()));
    let seen = port.serve(|_| ok());
    assert_eq!(folder.start(&mut trial).summary()["handled"], 100);

    let requests = seen.all();
    let order = requests.iter().find(|request| request.body == "{\"a\": \"é\"}").unwrap();
    assert_eq!((&*order.line, &*order.headers["content-type"]), ("POST /orders HTTP/1.1", "application/json"));
    assert_eq!(order.headers["backstop-attributes"], r#"{"tenant_id":{"type":"String","text":"acme"}}"#);
    let connections: HashSet<_> = requests.iter().map(|request| request.connection).collect();
    assert!(requests.len() == 100 && connections.len() < 50, "{} connections", connections.len());
}

#[test]
fn the_status_the_wait_and_the_error_reach_the_policy() {
    let echo = r#"{"type":"Order","class":"permanent"}"#;
    let input = format!("seconds\ndate\njson\nmoved\nflood\npage\n{echo}\n{}", numbers(60));
    let (folder, port, elsewhere) = (Folder::with_input(input), Port::new(), Port::new());
    let location = format!("location: http://{}/\r\n", elsewhere.address());
    let redirected = elsewhere.serve(|_| ok());
    let mut trial = folder.trial(&port.flag());
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_hours(1));
    port.serve(move |request| match &*request.body {
        _ if !request.is_first_attempt() => ok(),
        "seconds" => reply(429, "retry-after: 120\r\n", ""),
        "date" => reply(503, &format!("retry-after: {in_an_hour}\r\n"), ""),
        "json" => reply(409, "", r#"{"type": "UnknownSku", "message": "none", "code": "E7", "class": "permanent"}"#),
        "moved" => reply(307, &location, ""),
        // It promises a terabyte, and the connection stays open.
        "flood" => Some(format!("HTTP/1.1 502 X\r\ncontent-length: 1000000000000\r\n\r\n{}", "x ".repeat(1 << 20))),
        "page" => reply(500, "content-type: text/html\r\n", "<p>Either the server is overloaded or it is not.</p>"),
        body if body == echo => reply(504, "", echo),
        _ => ok(),
    });
    assert_eq!(figures(&folder.start(&mut trial).summary(), ["handled", "parked"]), [66, 1]);

    let decisions = folder.events("decision");
    let with_status = |status: u16| decisions.iter().find(|line| line["error_status"] == status).unwrap();
    let fields = |status, names: &[&str]| names.iter().map(|name| with_status(status)[name].clone()).collect::<Value>();
    assert_eq!(fields(429, &["class", "retry_after_ms"]), json!(["throttled", 120_000]));
    assert!((3_000_000..=3_600_000).contains(&with_status(503)["retry_after_ms"].as_u64().unwrap()));
    assert_eq!(fields(409, &["outcome", "error_type"]), json!(["parked", "UnknownSku"]));
    assert_eq!(fields(504, &["class", "error_type"]), json!(["transient", "HttpStatus"]));
    assert!(!with_status(500).to_string().contains("overloaded"));
    assert_eq!([307, 502].map(|status| &with_status(status)["outcome"]), ["retry"; 2]);
    assert!(redirected.all().is_empty());
}

#[test]
fn a_server_that_is_not_listening_costs_no_receive_and_shows_no_password() {
    let (folder, port) = (Folder::with_input(numbers(40) + "bad\n"), Port::new());
    let flags = format!("--http http://app:hunter%32@{}/hunter2?k=hunter2 --max-receives 1", port.address());
    let mut stopped = folder.start(&mut folder.trial(&flags));
    folder.await_event("handler_away");
    stopped.signal(Signal::SIGTERM);
    assert_eq!(stopped.status().code(), Some(130));
    assert_eq!(folder.messages("q").iter().map(|message| message.receive_count).collect::<Vec<_>>(), [0; 41]);

    let worker = folder.start(&mut folder.trial(&flags));
    folder.await_event("handler_away");
    let seen = port.serve(|request| if request.body == "bad" { reply(422, "", "") } else { ok() });
    assert_eq!(figures(&worker.summary(), ["handled", "parked", "retries", "holds"]), [40, 1, 0, 0]);
    assert!(seen.all().iter().all(|request| request.headers["authorization"] == "Basic YXBwOmh1bnRlcjI="));
    let shown = format!("{}{}{:?}", folder.read("log"), folder.read("summary"), folder.messages("q-dlq"));
    assert!(!shown.contains("hunter"), "{shown}");
}

#[test]
fn a_url_that_cannot_be_used_is_refused_without_being_shown() {
    let folder = Folder::with_input("1\n");
    for url in ["app:hunter2@127.0.0.1", "ftp://app:hunter2@127.0.0.1", "http://app:hunter/2@127.0.0.1"] {
        assert_eq!(folder.start(&mut folder.trial(&format!("--http {url}"))).status().code(), Some(1));
        let log = folder.read("log");
        assert!(log.contains("--http") && !log.contains("hunter"), "{log}");
    }
}

#[test]
fn a_crash_is_blamed_only_on_the_message_that_repeats_it_alone() {
    let (folder, port) = (Folder::with_input(format!("poison\n{}", numbers(30))), Port::new());
    let mut trial = folder.trial(&port.flag());
    let crashes = Arc::new(AtomicUsize::new(0));
    // Each crash breaks every request that is under way.
    port.serve(move |request| {
        let before = crashes.load(SeqCst);
        std::thread::sleep(Duration::from_millis(if request.body == "poison" { 10 } else { 40 }));
        crashes.fetch_add(usize::from(request.body == "poison"), SeqCst);
        ok().filter(|_| crashes.load(SeqCst) == before)
    });
    let summary = folder.start(trial.env("BACKSTOP_MAX_ATTEMPTS", "1")).summary();
    assert_eq!(figures(&summary, ["handled", "recovered", "parked"]), [30, 0, 1]);
    assert_eq!(folder.messages("q-dlq")[0].content.body, "poison");
}

#[test]
fn a_request_that_hangs_fails_at_the_timeout() {
    let (folder, port) = (Folder::with_input("1\n"), Port::new());
    let mut trial = folder.trial(&format!("{} --timeout 2s", port.flag()));
    port.serve(|request| if request.is_first_attempt() { Some(String::new()) } else { ok() });
    assert_eq!(folder.start(&mut trial).summary()["recovered"], 1);
    assert_eq!(folder.events("decision")[0]["stage"], "timeout");
}

/// Writes its certificate to `trusted.pem`.
fn tls(folder: &Folder, host: &str) -> Arc<ServerConfig> {
    let certified = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    folder.write("trusted.pem", certified.cert.pem());
    let key = PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "ring is the provider that Backstop is built with")]
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certified.cert.into()], key)
        .unwrap()
        .into()
}

#[test]
fn https_needs_a_trusted_certificate_and_no_proxy_for_loopback() {
    let (folder, port, dead_proxy) = (Folder::with_input("1\n"), Port::new(), Port::new());
    let config = tls(&folder, "127.0.0.1");
    let mut trial = folder.trial(&format!("--http https://{}", port.address()));
    trial.envs(["HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, format!("http://{}", dead_proxy.address()))));
    let secure = move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
    let seen = port.serve_through(secure, |_| ok());

    let stranger = Folder::with_input("");
    tls(&stranger, "127.0.0.1");
    let distrusting = folder.start(trial.env("SSL_CERT_FILE", stranger.path("trusted.pem")));
    assert!(folder.await_event("handler_away")["problem"].to_string().contains("certificate"));
    drop(distrusting);
    assert!(seen.all().is_empty());
    assert_eq!(folder.start(trial.env("SSL_CERT_FILE", folder.path("trusted.pem"))).summary()["handled"], 1);
}

#[test]
fn https_to_another_machine_goes_through_the_proxy() {
    let (folder, proxy) = (Folder::with_input("1\n"), Port::new());
    let config = tls(&folder, "handler.invalid");
    let mut trial = folder.trial("--http https://handler.invalid");
    trial.env("HTTPS_PROXY", format!("http://{}", proxy.address())).env("SSL_CERT_FILE", folder.path("trusted.pem"));
    let tunnel = move |mut stream: std::net::TcpStream| {
        let asked = Request::read(&mut BufReader::new(&stream), 0).unwrap();
        assert_eq!(asked.line, "CONNECT handler.invalid:443 HTTP/1.1");
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream)
    };
    proxy.serve_through(tunnel, |_| ok());
    assert_eq!(folder.start(&mut trial).summary()["handled"], 1);
}
