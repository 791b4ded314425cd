//! How long dead letters have left. SQS tells a message's age only to a receive, and to CloudWatch.

use std::time::Duration;

use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{Dimension, Statistic};
use backstop_aws::aws_error;
use backstop_driver::{Result, within};
use backstop_engine::{QueueInfo, Timestamp};

use crate::Queue;

/// SQS reports each minute, but late, and not while a queue sleeps.
const LOOK_BACK: Duration = Duration::from_mins(15);
const READ_LIMIT: Duration = Duration::from_secs(5);

/// The most time before retention deletes one of `dead_letters`. A message that SQS moved goes sooner, because the
/// metric counts from its move and retention from its send.
pub(super) async fn left_on(dead_letters: &QueueInfo, source: &Queue) -> Result<Option<Duration>> {
    if !source.is_in_aws || dead_letters.depth.total() == 0 {
        return Ok(None);
    }
    let now = source.clock().now();
    let name = dead_letters.id.rsplit(':').next().unwrap_or_default();
    let date = |at: Timestamp| DateTime::from_millis(at.as_millis().cast_signed());
    let request = aws_sdk_cloudwatch::Client::new(source.aws.config().await)
        .get_metric_statistics()
        .namespace("AWS/SQS")
        .metric_name("ApproximateAgeOfOldestMessage")
        .dimensions(Dimension::builder().name("QueueName").value(name).build())
        .statistics(Statistic::Maximum)
        .period(60)
        .start_time(date(now - LOOK_BACK))
        .end_time(date(now));
    let answer =
        async { request.send().await.map_err(|error| aws_error("cloudwatch:GetMetricStatistics", name, &error)) };
    let answer = within(READ_LIMIT, "CloudWatch", answer).await?;
    let latest = answer.datapoints().iter().max_by_key(|point| point.timestamp);
    let age = latest.and_then(|point| Duration::try_from_secs_f64(point.maximum?).ok());
    // An age of nothing was taken before the first of them arrived.
    Ok(age.filter(|age| !age.is_zero()).map(|age| dead_letters.retention.saturating_sub(age)))
}
