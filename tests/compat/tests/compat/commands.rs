//! The first release's commands and flags, which the scripts in `manual/` run.

use std::os::unix::fs::symlink;
use std::path::Path;

use backstop_tests::{Front, Function, Mapping, Ministack, binary, command, no_aws, repository};

use crate::copy_of;

fn run_script(name: &str, endpoint: &str) {
    let folder = copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("manual"));
    for shared in ["examples", "guest"] {
        symlink(repository().join(shared), folder.path().join(shared)).unwrap();
    }
    let path = format!("{}:{}", binary("backstop").parent().unwrap().display(), std::env::var("PATH").unwrap());
    let output = command("sh", endpoint)
        .args(["-ec", &format!(". ./expect.sh; . ./{name}")])
        .envs([("PATH", &*path), ("BACKSTOP_JOURNALS", "journals"), ("FUNCTION", Function::NAME)])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn commands_on_embedded_queues_work() {
    run_script("embedded.sh", no_aws());
}

#[test]
fn commands_on_sqs_work() {
    let front = Front::default();
    let (queue, _) = front.sqs().create_with_dlq("orders", 20);
    front.map(Mapping::new(&queue));
    run_script("sqs.sh", front.endpoint());
}

#[tokio::test]
async fn commands_on_policies_work() {
    let ministack = Ministack::start();
    let s3 = aws_sdk_s3::config::Builder::from(&ministack.config()).force_path_style(true).build();
    aws_sdk_s3::Client::from_conf(s3).create_bucket().bucket("acme-policies").send().await.unwrap();
    run_script("policies.sh", ministack.endpoint());
}

#[test]
fn simulations_work() {
    run_script("simulate.sh", no_aws());
}
