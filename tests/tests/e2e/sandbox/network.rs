//! TLS, proxies and missing routes.

use std::fs;
use std::process::Command;

use backstop_tests::{NoRoute, Proxy, Tls, backstop};
use rcgen::{DistinguishedName, DnType, DnValue};
use tempfile::NamedTempFile;

use super::{Scene, rust_function};

/// As on an image with no CA bundle, or under .NET's bootstrap.
fn without_system_roots(endpoint: &str) -> Command {
    let mut function = rust_function(endpoint);
    function.env("SSL_CERT_FILE", "/dev/null").env_remove("SSL_CERT_DIR");
    function
}

#[test]
fn a_message_is_parked_over_tls_with_an_authority_from_either_variable() {
    for variable in ["AWS_CA_BUNDLE", "SSL_CERT_FILE"] {
        let scene = Scene::new();
        let tls = Tls::start(&scene.front);
        let outcome = scene.deliver_poison(without_system_roots(tls.endpoint()).env(variable, tls.authority()));
        assert_eq!(scene.dead_letters().len(), 1, "{outcome:#?}");
    }
}

#[test]
fn a_bundle_saved_on_windows_is_read() {
    let (scene, bundle) = (Scene::new(), NamedTempFile::new().unwrap());
    let tls = Tls::start(&scene.front);
    let pem = fs::read_to_string(tls.authority()).unwrap();
    fs::write(&bundle, format!("\u{feff}{}\r\n", pem.replace('\n', "\r\n"))).unwrap();
    let outcome = scene.deliver_poison(without_system_roots(tls.endpoint()).env("AWS_CA_BUNDLE", bundle.path()));
    assert_eq!(scene.dead_letters().len(), 1, "{outcome:#?}");
}

#[test]
fn a_stranger_is_not_trusted_and_a_bad_bundle_is_named() {
    let (scene, bundle) = (Scene::new(), NamedTempFile::new().unwrap());
    fs::write(&bundle, "not a certificate").unwrap();
    let tls = Tls::start(&scene.front);
    let outcome = scene.deliver_poison(without_system_roots(tls.endpoint()).env("AWS_CA_BUNDLE", bundle.path()));
    assert!(
        outcome.logs.contains("UnknownIssuer") && outcome.logs.contains("cannot use AWS_CA_BUNDLE"),
        "{outcome:#?}"
    );
    assert_eq!((scene.front.actions().len(), scene.front.sqs().depth(&scene.queue).total()), (0, 1));
}

/// Only Amazon can sign for its root. A certificate that merely names it gets as far as the signature.
#[test]
fn with_no_ca_bundle_amazons_root_is_still_known() {
    let mut amazon = DistinguishedName::new();
    for (part, text) in
        [(DnType::CountryName, "US"), (DnType::OrganizationName, "Amazon"), (DnType::CommonName, "Amazon Root CA 3")]
    {
        amazon.push(part, DnValue::PrintableString(text.try_into().unwrap()));
    }
    let scene = Scene::new();
    let tls = Tls::with_authority_named(&scene.front, amazon);
    let outcome = scene.deliver_poison(&mut without_system_roots(tls.endpoint()));
    assert!(outcome.logs.contains("BadSignature"), "{outcome:#?}");
    assert_eq!(scene.front.actions().len(), 0);
}

#[test]
fn a_message_is_parked_through_a_proxy_that_is_the_only_way_out() {
    let (scene, no_route) = (Scene::new(), NoRoute::refused());
    let tls = Tls::start(&scene.front);
    let (proxy, address) = (Proxy::to(&tls), no_route.endpoint().trim_start_matches("http://"));
    let mut function = rust_function(&format!("https://{address}"));
    let outcome = scene.deliver_poison(function.env("HTTPS_PROXY", proxy.url()).env("AWS_CA_BUNDLE", tls.authority()));
    assert_eq!(scene.dead_letters().len(), 1, "{outcome:#?}");
    assert_eq!(proxy.requests()[0], format!("CONNECT {address} HTTP/1.1"));
}

#[test]
fn no_proxy_and_plain_http_go_round_the_proxy() {
    let scene = Scene::new();
    let tls = Tls::start(&scene.front);
    let proxy = Proxy::to(&tls);
    for (endpoint, exempt) in [(tls.endpoint(), "example.com, 127.0.0.1"), (scene.front.endpoint(), "")] {
        let mut function = rust_function(endpoint);
        function.envs(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, proxy.url())));
        scene.deliver_poison(function.env("NO_PROXY", exempt).env("AWS_CA_BUNDLE", tls.authority()));
    }
    assert_eq!((scene.dead_letters().len(), proxy.requests()), (2, vec![]));
}

#[test]
fn with_no_route_a_function_says_why_and_keeps_the_message() {
    for (route, cause) in
        [(NoRoute::refused(), "Connection refused"), (NoRoute::dropped(), "timeout occurred after 1s")]
    {
        let scene = Scene::new();
        // If it tried again, this many attempts would outlast the invocation.
        let outcome = scene.deliver_poison(rust_function(route.endpoint()).env("AWS_MAX_ATTEMPTS", "1000"));
        assert!(outcome.logs.contains(cause), "{outcome:#?}");
        assert_eq!(scene.front.sqs().depth(&scene.queue).total(), 1);
    }
}

#[test]
fn with_a_route_to_sqs_only_nothing_else_is_reached() {
    let (scene, elsewhere) = (Scene::new(), NoRoute::refused());
    let mut doctor = backstop(scene.front.endpoint());
    doctor.envs(scene.front.sqs_only(&elsewhere)).env("AWS_MAX_ATTEMPTS", "1");
    doctor.args(["doctor", &scene.queue]).output().unwrap();
    let actions = scene.front.actions();
    assert!(!actions.is_empty() && actions.iter().all(|action| action.starts_with("sqs:")), "{actions:?}");
}
