//! Sends the check event, where it is sure to stop at Backstop, and reads the answer.

use anyhow::{Context, Result, bail};
use backstop_aws::Aws;
use backstop_aws::aws_error;
use backstop_lambda::adapter::{CheckReport, CheckedPart, Part, Reach};
use backstop_sqs::Mappings;
use serde::Deserialize;
use serde_json::json;

use super::Level::{Note, Problem};
use super::facts::Consumer;
use super::function::Function;
use super::{Checked, Diagnosis};

/// A function's reply to the event, or its error.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    check: Option<CheckReport>,
    error_type: Option<String>,
    #[serde(default)]
    error_message: String,
}

/// `vouched` is the operator's word that the function has a release of Backstop that knows the event.
pub(super) async fn check(queue: &str, consumer: &Consumer, vouched: bool, aws: &Aws, diagnosis: &mut Diagnosis) {
    let name = consumer.name();
    let asking = async {
        let function = consumer.function.as_ref().context("it was not sent, since its settings could not be read")?;
        ask(queue, consumer, function, vouched, aws).await
    };
    let Some(answer) = diagnosis.read(format!("the answer of {name} to the check event"), asking.await) else { return };
    let Some(report) = answer.check else {
        let found = format!("{name} failed: {}: {}", answer.error_type.unwrap_or_default(), answer.error_message);
        return diagnosis.add(Problem, "check-failed", found, "Correct that. The function's log says more.");
    };
    for part in report.parts.iter().filter(|part| part.reach != Reach::Ok) {
        add_finding(consumer, part, diagnosis);
    }
    diagnosis.checked.push(Checked { function: name.into(), report });
}

async fn ask(queue: &str, consumer: &Consumer, function: &Function, vouched: bool, aws: &Aws) -> Result<Answer> {
    let mut event = json!({ "queue": queue, "function": consumer.mapping.function });
    match safe_form(function, vouched)? {
        Form::Check => event["backstop"] = "check".into(),
        Form::Probe => (event["backstop"], event["only"]) = ("probe".into(), "check".into()),
    }
    // An alias may share its traffic with another version, whose settings were not read.
    let version = function.version.clone().filter(|version| version != "$LATEST");
    let lambda = Mappings::new(aws.clone());
    let request = lambda.client().await.invoke().function_name(consumer.unqualified_arn()).set_qualifier(version);
    let reply = request.payload(event.to_string().into_bytes().into()).send().await;
    let reply = reply.map_err(|error| aws_error("lambda:InvokeFunction", consumer.name(), &error))?;
    let answer = serde_json::from_slice::<Answer>(reply.payload().map_or(&[], AsRef::as_ref)).ok();
    let answer = answer.filter(|answer| answer.check.is_some() || answer.error_type.is_some());
    let answer = answer.context("the reply is not Backstop's")?;
    if matches!(answer.error_type.as_deref(), Some("Backstop.ProbeFailed" | "Backstop.NotAnSqsEvent")) {
        bail!("its release of Backstop does not know the check event; upgrade it");
    }
    Ok(answer)
}

/// How the event is written.
enum Form {
    /// Plainly. A wrapper of the first release would hand this to the handler.
    Check,
    /// As a probe, which the first release refuses unless it pauses, and later ones take for a check.
    Probe,
}

fn safe_form(function: &Function, vouched: bool) -> Result<Form> {
    const VOUCH: &str = "If it has a release that knows the event, add --assume-backstop";
    let vars = function.vars();
    let mode = vars.text("BACKSTOP_MODE").unwrap_or_default().to_lowercase();
    match mode.as_str() {
        _ if function.has_managed_runtime() && function.exec_wrapper().is_none() => {
            bail!("it was not sent, since the function does not start Backstop's wrapper")
        }
        _ if !vouched && !function.is_surely_wrapped() => {
            bail!("it was not sent, since the function's settings cannot show that it starts Backstop. {VOUCH}")
        }
        // A wrapper of the first release does not start in these modes.
        "auto" | "observe" => Ok(Form::Check),
        _ if vars.text("BACKSTOP_PAUSE_AFTER").is_none() => Ok(Form::Probe),
        _ if vouched => Ok(Form::Check),
        _ => bail!("it was not sent, since the function's settings cannot show its release of Backstop. {VOUCH}"),
    }
}

fn add_finding(consumer: &Consumer, checked: &CheckedPart, diagnosis: &mut Diagnosis) {
    let what = match checked.part {
        Part::Policy => "its policy",
        Part::Mapping => "its mapping",
        Part::Queue => "its queue",
        Part::DeadLetterQueue => "its dead-letter queue",
        Part::Table => "its state table",
        Part::Other => &checked.name,
    };
    let cure = match checked.reach {
        Reach::Denied => "Allow the action in the function's role, and in any endpoint's policy.",
        Reach::NotFound => "Create it. If it exists, let the function's role see it.",
        Reach::Unreachable => "Give the function a route to that service, through NAT or a VPC endpoint.",
        _ => "Correct that.",
    };
    let vouches = |function: &Function| function.vars().switch("BACKSTOP_PARTIAL_FAILURES") == Ok(Some(true));
    let can_do_without = checked.part == Part::Mapping
        && matches!(checked.reach, Reach::Denied | Reach::Unreachable)
        && consumer
            .function
            .as_ref()
            .is_some_and(|function| vouches(function) && function.vars().text("BACKSTOP_PAUSE_AFTER").is_none());
    let problem = checked.problem.as_deref().unwrap_or_default();
    let found = format!("From inside its sandbox, {} cannot use {what}: {problem}", consumer.name());
    diagnosis.add(if can_do_without { Note } else { Problem }, "out-of-reach", found, cure);
}
