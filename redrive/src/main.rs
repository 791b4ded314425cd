//! The automatic redrive as a Lambda function. Each invocation takes one step, whatever its event.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use backstop_aws::{Aws, DynamoStore};
use backstop_dlq::{AutomaticRedrive, AutomaticSettings, CancellationToken, Journals, Progress, queue_name};
use backstop_driver::{Clock, vars_from_env};
use backstop_engine::{Timestamp, Vars};
use backstop_host::LivePolicy;
use backstop_lambda::adapter::{Metric, Metrics};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use tracing::level_filters::LevelFilter;

/// The time left for showing messages again, and for the journal's last line.
const WIND_DOWN: Duration = Duration::from_mins(1);

struct Function {
    redrive: AutomaticRedrive,
    policy: LivePolicy,
    queue: String,
    metrics: Metrics,
}

impl Function {
    fn from_vars(vars: &Vars, name: &str) -> Result<Self> {
        let aws = Aws::default();
        let queue =
            vars.text("BACKSTOP_REDRIVE_QUEUE").context("set BACKSTOP_REDRIVE_QUEUE to the consumer's queue")?;
        ensure!(vars.text("BACKSTOP_POLICY").is_some(), "set BACKSTOP_POLICY to the consumer's policy");
        let journals = vars.text("BACKSTOP_JOURNALS").map(|place| Journals::at(place, &aws)).transpose()?;
        let journals = journals
            .filter(|journals| journals.aws_identity().is_some())
            .context("set BACKSTOP_JOURNALS to s3://BUCKET/PREFIX, since a function keeps no files")?;

        let mut redrive = AutomaticRedrive::new(aws.clone(), queue, journals, &format!("the function {name}"));
        redrive.settings = AutomaticSettings::from_vars(vars)?;
        if let Some(table) = vars.text(DynamoStore::TABLE_VARIABLE) {
            redrive.state_table = Some(Arc::new(DynamoStore::new(aws.clone(), table)));
        }
        let (policy, metrics) = (LivePolicy::from_vars(vars, aws)?, Metrics::from_vars(vars, false)?);
        Ok(Self { redrive, policy, queue: queue_name(queue).into(), metrics })
    }

    async fn invoke(&self, deadline: Timestamp) -> Result<Progress, Diagnostic> {
        let (stop, time) = (CancellationToken::new(), Clock::default().until(deadline));
        let wind_down = async {
            tokio::time::sleep(time - WIND_DOWN.min(time / 4)).await;
            stop.cancel();
            std::future::pending().await
        };
        let progress = tokio::select! {
            progress = self.redrive.follow(&self.policy, &stop) => progress,
            never = wind_down => never,
        };
        progress.inspect(|progress| self.count(progress)).map_err(|error| {
            tracing::error!(event = "redrive_failed", %error, "the automatic redrive failed");
            Diagnostic { error_type: "RedriveFailed".into(), error_message: error.to_string() }
        })
    }

    fn count(&self, progress: &Progress) {
        if progress.replayed_now() > 0 || progress.has_stopped() {
            let counts =
                [(Metric::Redriven, progress.replayed_now()), (Metric::RedriveStopped, progress.has_stopped().into())];
            self.metrics.emit(&self.queue, counts, Clock::default().now());
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let name = std::env::var("AWS_LAMBDA_FUNCTION_NAME").context("run this program as a Lambda function")?;
    let vars = vars_from_env();
    backstop_lambda::logging::init(&vars, LevelFilter::INFO, std::io::stdout)?;
    vars.refuse_misspelt()?;
    backstop_lambda::settings::warn_of_unknown_names(&vars);
    let function = Function::from_vars(&vars, &name)?;
    let serve = |event: LambdaEvent<IgnoredAny>| function.invoke(Timestamp::from_millis(event.context.deadline));
    lambda_runtime::run(service_fn(serve)).await.map_err(|error| anyhow!(error))
}
