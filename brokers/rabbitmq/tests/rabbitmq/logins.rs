//! TLS, and errors that keep the password to themselves.

use backstop_tests::{RabbitNode, free_port};

use crate::rig::{NEW, Rig, on_both_versions, printed};

#[test]
fn tls_needs_an_authority_that_is_trusted() {
    on_both_versions(|rig| {
        rig.declare(&rig.name, &[]);
        let url = format!("{}?queue={}", rig.node.tls_server(), rig.name);
        let refused = rig.try_run(&["send", &url, "--body", "in the open"]);
        assert!(!refused.status.success() && printed(&refused).contains("&cacertfile="), "{}", printed(&refused));
        rig.json(&["send", &format!("{url}&cacertfile={}", rig.node.authority().display()), "--body", "sealed"]);
        assert_eq!(rig.bodies(&rig.name, 1), ["sealed"]);
    });
}

#[test]
fn errors_name_the_cause_and_never_the_password() {
    let (rig, password) = (Rig::on(&NEW), RabbitNode::PASSWORD);
    let (server, closed) = (rig.node.server("app"), free_port());
    let cases = [
        (format!("{server}?queue=absent"), "no queue 'absent'"),
        (server.clone(), "names no queue"),
        (format!("{server}?queue=q&{password}=1"), "unknown option"),
        (format!("{server}x?queue=q"), "virtual host"),
        (format!("{}?queue=q", rig.node.server("nobody")), "check the user, password"),
        (format!("amqp://app:{password}@127.0.0.1:{closed}/?queue=q"), "cannot reach RabbitMQ at 127.0.0.1"),
        (format!("amqp://app:{password}/x@127.0.0.1:{closed}/?queue=q"), "percent-encode"),
        (format!("amqp://app:12/{password}@127.0.0.1:{closed}/?queue=q"), "percent-encode"),
        (format!("amqp://app:{password}#@127.0.0.1:{closed}/?queue=q"), "percent-encode"),
    ];
    for (url, cause) in &cases {
        for command in [&["status", url][..], &["run", url, "--", "true"], &["dlq", "summary", url]] {
            let output = rig.command(command).env("BACKSTOP_LOG", "debug").output().unwrap();
            let text = printed(&output);
            assert!(!output.status.success() && text.contains(cause) && !text.contains(password), "{url}: {text}");
        }
    }
}
