//! Who is making a change, for its journal.

use std::time::Duration;

use backstop_aws::Aws;
use nix::unistd::{User, geteuid, gethostname};

const STS_LIMIT: Duration = Duration::from_secs(3);

/// The local user and host, as `user@host`, and the identity that `aws` acts as.
///
/// ```
/// # #[tokio::main] async fn main() {
/// let plan = backstop_dlq::Plan { who: backstop_dlq::who_am_i(None).await, ..Default::default() };
/// assert!(plan.who.contains('@'));
/// # }
/// ```
pub async fn who_am_i(aws: Option<&Aws>) -> String {
    // A container's user often has no name.
    let user = User::from_uid(geteuid()).ok().flatten().map_or_else(|| geteuid().to_string(), |user| user.name);
    let host = gethostname().unwrap_or_else(|_| "unknown".into());
    let local = format!("{user}@{}", host.display());
    let Some(aws) = aws else { return local };

    let sts = aws_sdk_sts::Client::new(aws.config().await);
    let identity = tokio::time::timeout(STS_LIMIT, sts.get_caller_identity().send()).await;
    match identity.ok().and_then(|answer| answer.ok()?.arn) {
        Some(arn) => format!("{local} as {arn}"),
        None => format!("{local} (STS did not give the AWS identity)"),
    }
}
