//! Answers the check event with what a function can reach, from its sandbox and under its role.

use std::time::Duration;

use backstop_aws::{Aws, DynamoStore};
use backstop_driver::{Error, Result, Sink, Store, within};
use backstop_engine::{QueueInfo, Vars};
use backstop_host::LivePolicy;
use backstop_sqs::{Mapping, Mappings, Sqs};
use futures_util::future::{OptionFuture, join_all};

use super::check_report::{CheckReport, CheckedPart, Part, Reach};

/// With no route a call never ends, and a long timeout is no reason to wait for it.
const LONGEST_STEP: Duration = Duration::from_secs(8);
/// No state is kept under this key. Reading it shows that the table answers.
const UNUSED_KEY: &str = "check";

/// What a check event asks about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckRequest {
    /// A queue's ARN or name. Without one, every queue that is mapped to the function is checked.
    pub queue: Option<String>,
    /// The function as its mapping names it, if the event was sent to another alias or version.
    pub function: Option<String>,
}

pub(super) struct Checker {
    aws: Aws,
    policy: LivePolicy,
    table: Option<String>,
}

impl Checker {
    pub(super) fn new(aws: &Aws, policy: &LivePolicy, vars: &Vars) -> Self {
        let table = vars.text(DynamoStore::TABLE_VARIABLE).map(Into::into);
        Self { aws: aws.clone(), policy: policy.clone(), table }
    }

    /// Only reads, and ends within `time`.
    pub(super) async fn check(&self, request: &CheckRequest, function: &str, time: Duration) -> CheckReport {
        // A mapping leads to a queue, and that to its dead-letter queue. The fourth share is for the reply.
        let step = (time / 4).min(LONGEST_STEP);
        let function = request.function.as_deref().unwrap_or(function);
        let (policy, queues, table) = tokio::join!(
            self.check_policy(step * 3),
            self.check_queues(request.queue.as_deref(), function, step),
            OptionFuture::from(self.table.as_deref().map(|table| self.check_table(table, step))),
        );
        CheckReport::new([policy].into_iter().chain(queues).chain(table).collect())
    }

    async fn check_policy(&self, limit: Duration) -> CheckedPart {
        let loading = async {
            self.policy.check().await.map_err(|error| match error {
                backstop_host::LoadError::Store(error) => error,
                unusable => Error::Invalid(unusable.to_string()),
            })
        };
        match within(limit, "the policy's store or compiler", loading).await {
            Ok(version) => CheckedPart::new(Part::Policy, &version, Ok(())),
            Err(error) => CheckedPart::new(Part::Policy, "", Err(error)),
        }
    }

    async fn check_table(&self, table: &str, limit: Duration) -> CheckedPart {
        let store = DynamoStore::new(self.aws.clone(), table);
        CheckedPart::new(Part::Table, table, within(limit, "DynamoDB", store.get(UNUSED_KEY)).await.map(drop))
    }

    async fn check_queues(&self, named: Option<&str>, function: &str, limit: Duration) -> Vec<CheckedPart> {
        let listed = within(limit, "Lambda", Mappings::new(self.aws.clone()).list(Some(function), None)).await;
        let wanted = |mapping: &Mapping| {
            let is_named = |queue: &str| mapping.queue == queue || mapping.queue.rsplit(':').next() == Some(queue);
            mapping.queue.split(':').nth(2) == Some("sqs") && named.is_none_or(is_named)
        };
        let mappings: Vec<_> = listed.iter().flatten().filter(|mapping| wanted(mapping)).collect();
        if !mappings.is_empty() {
            let checks = mappings.into_iter().map(async |mapping| {
                [vec![check_mapping(mapping)], self.check_queue(&mapping.queue, limit).await].concat()
            });
            return join_all(checks).await.concat();
        }

        let unmapped = || Error::NotFound(format!("no mapping joins {} to {function}", named.unwrap_or("a queue")));
        let mapping = CheckedPart::new(Part::Mapping, function, Err(listed.err().unwrap_or_else(unmapped)));
        let queue = match named {
            Some(queue) => self.check_queue(queue, limit).await,
            None => vec![CheckedPart {
                part: Part::Queue,
                name: String::new(),
                reach: Reach::NotChecked,
                problem: Some(r#"no mapping names it; add "queue": ARN to the event"#.into()),
            }],
        };
        [vec![mapping], queue].concat()
    }

    async fn check_queue(&self, queue: &str, limit: Duration) -> Vec<CheckedPart> {
        let sqs = Sqs::new(self.aws.clone());
        let described = within(limit, "SQS", sqs.describe(queue)).await;
        let dead_letters = match &described {
            Ok(QueueInfo { dead_letters: Some(id), .. }) => {
                let described = within(limit, "SQS", sqs.describe(id)).await;
                Some(CheckedPart::new(Part::DeadLetterQueue, id, described.map(drop)))
            }
            Ok(_) => {
                let missing = Error::NotFound(format!("{queue} has no redrive policy"));
                Some(CheckedPart::new(Part::DeadLetterQueue, "", Err(missing)))
            }
            Err(_) => None,
        };
        [CheckedPart::new(Part::Queue, queue, described.map(drop))].into_iter().chain(dead_letters).collect()
    }
}

fn check_mapping(mapping: &Mapping) -> CheckedPart {
    let usable: Result<()> = match mapping.partial_failures {
        true => Ok(()),
        false => Err(Error::Invalid("its FunctionResponseTypes lacks ReportBatchItemFailures".into())),
    };
    CheckedPart::new(Part::Mapping, &mapping.uuid, usable)
}
