//! The command, with a profile that `aws login` made.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use backstop_tests::backstop;
use tempfile::TempDir;

use super::Scene;

const CONFIG: &str = "
[profile console]
login_session = arn:aws:iam::000000000000:user/operator
[profile admin]
role_arn = arn:aws:iam::000000000000:role/admin
source_profile = console
[profile keys]
aws_access_key_id = test
aws_secret_access_key = test
";

/// Stands in for the AWS CLI, and notes what it was asked.
const AWS_CLI: &str = r#"#!/bin/sh
echo "$@" >"$0.asked"
echo '{"Version": 1, "AccessKeyId": "test", "SecretAccessKey": "test"}'
"#;

#[test]
fn the_aws_cli_is_asked_for_the_credentials_of_a_login_and_no_others() {
    for (profile, logs_in) in [("console", true), ("admin", true), ("keys", false)] {
        let (scene, folder) = (Scene::new(), TempDir::new().unwrap());
        let path = |name: &str| folder.path().join(name);
        fs::write(path("config"), CONFIG).unwrap();
        fs::write(path("aws"), AWS_CLI).unwrap();
        fs::set_permissions(path("aws"), fs::Permissions::from_mode(0o755)).unwrap();

        let mut send = backstop(scene.front.endpoint());
        send.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("AWS_CONFIG_FILE", path("config"));
        send.env("PATH", format!("{}:/bin", folder.path().display()));
        let output = send.args(["--profile", profile, "send", &scene.queue, "--body", "hello"]).output().unwrap();
        assert_eq!(scene.front.sqs().depth(&scene.queue).total(), 1, "{output:?}");
        let question = format!("configure export-credentials --format=process --profile={profile}\n");
        assert_eq!(fs::read_to_string(path("aws.asked")).ok(), logs_in.then_some(question));
    }
}
