//! `backstop dlq show`.

use std::fmt;
use std::ops::ControlFlow;

use anyhow::{Result, bail};
use backstop_dlq::wording::{exact, gaps};
use backstop_dlq::{Filter, Gap, Letter, Record, Unreadable, decoded};
use backstop_driver::terminal::printable;
use backstop_engine::{AttributeValue, Attributes, Body, Context};
use serde::{Serialize, Serializer};

use super::queue::{QueueArgs, status_of};
use crate::Globals;
use crate::output::{Status, count, progress};

/// Show one dead letter whole: why it is there, its attributes and its body
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  backstop dlq show orders 5fea7756-0ea4-451a-a703-a558b933e274
  backstop dlq show orders 5fea7756-0ea4-451a-a703-a558b933e274 --json | jq -r .body")]
pub(crate) struct Args {
    #[command(flatten)]
    queue: QueueArgs,
    /// Its first id, or its id on the dead-letter queue
    id: String,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Status> {
    let queue = args.queue.open(globals).await?;
    let (filter, mut found) = (Filter { ids: vec![args.id.clone()], ..Filter::default() }, None);
    let bar = progress(queue.depth()).with_message("searching");
    let scan = queue.scan(|letter| {
        bar.inc(1);
        found = filter.matches(&letter, queue.now()).then_some(letter);
        anyhow::Ok(if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    let coverage = scan.await?;
    drop(bar);
    let gaps = gaps(&coverage).map(|gaps| format!("{gaps}\n")).unwrap_or_default();
    match found {
        Some(letter) => globals.output.print(&Shown(letter))?,
        None if coverage.gap == Some(Gap::Interrupted) => {}
        None => bail!("none of the {} dead letters seen has the id {}\n{gaps}", coverage.seen, args.id),
    }
    eprint!("{gaps}");
    Ok(status_of(&coverage))
}

struct Shown(Letter);

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Record::from(self.0.clone()).serialize(serializer)
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = &self.0;
        let content = letter.content();
        field(f, "Id", Some(letter.id()))?;
        field(f, "Message id", Some(&letter.delivery.id).filter(|id| *id != letter.id()))?;
        field(f, "Source", letter.source().or(Some("unknown")))?;
        field(f, "Sent", Some(letter.first_sent_at()))?;
        let position = letter.context.as_ref().and_then(|context| context.position.as_ref());
        field(
            f,
            "Position",
            position.map(|at| format!("{}, partition {}, offset {}", at.topic, at.partition, at.offset)),
        )?;
        field(f, "Key", content.key.as_ref().map(exact))?;
        field(f, "Group", content.group.as_ref())?;
        field(f, "Trace", content.trace.as_ref())?;
        let report = letter.undelivered();
        match letter.reason() {
            _ if let Some(report) = &report => {
                field(f, "Parked", Some(format!("{} (by {})", letter.arrived_at(), report.maker.service())))?;
                field(f, "Target", report.target.as_ref())?;
                field(f, "Attempts", report.attempts)?;
            }
            Some(reason) => field(f, "Parked", Some(format!("{} ({reason})", letter.arrived_at())))?,
            None if letter.error().is_some() => {
                field(f, "Parked", Some(format!("{} (by another tool)", letter.arrived_at())))?
            }
            None => field(f, "Parked", Some("not by Backstop; a queue moves a message when its receives run out"))?,
        }
        if let Some(context) = letter.context.as_deref() {
            past(f, context)?;
        }
        field(f, "To replay", report.map(|report| report.way_back()))?;
        attributes(f, "Property", &content.properties)?;
        attributes(f, "Attribute", &content.attributes)?;
        block(f, "Stack", letter.context.as_ref().and_then(|context| context.error.as_ref()).map_or("", |e| &e.stack))?;
        body(f, &content.body)?;
        decoded_body(f, &content.body)
    }
}

fn attributes(f: &mut fmt::Formatter<'_>, label: &str, attributes: &Attributes) -> fmt::Result {
    attributes.iter().try_for_each(|(name, attribute)| {
        let value = match &attribute.value {
            AttributeValue::Null => "(null)".into(),
            AttributeValue::Text(text) => text.clone(),
            AttributeValue::Binary(bytes) => format!("0x{}", hex::encode(bytes)),
        };
        field(f, label, Some(format!("{name} ({}) = {value}", attribute.data_type)))
    })
}

fn body(f: &mut fmt::Formatter<'_>, body: &Body) -> fmt::Result {
    const BYTES_IN_A_LINE: usize = 32;
    match body.as_text() {
        Some("") => writeln!(f, "\nBody: empty"),
        Some(text) => block(f, "Body", text),
        None if body.is_null() => writeln!(f, "\nBody: null"),
        None => {
            let lines: Vec<_> = body.as_bytes().chunks(BYTES_IN_A_LINE).map(hex::encode).collect();
            block(
                f,
                &format!("Body: {}, not UTF-8, in hexadecimal", count(body.len() as u64, "byte")),
                &lines.join("\n"),
            )
        }
    }
}

/// What filters see, if that is not the body itself.
fn decoded_body(f: &mut fmt::Formatter<'_>, body: &Body) -> fmt::Result {
    let decoding = decoded(body);
    if let Some(text) = &decoding.text {
        block(f, &format!("Decoded from {}", decoding.encodings.join(", ")), text)?;
    }
    if decoding.is_too_large {
        writeln!(f, "\nNot decoded: {}", Unreadable::TooLarge)?;
    }
    Ok(())
}

fn past(f: &mut fmt::Formatter<'_>, context: &Context) -> fmt::Result {
    if let Some(error) = &context.error {
        field(f, "Error", Some(format!("{}: {}", error.error_type, error.message)))?;
        for cause in &error.causes {
            field(f, "Caused by", Some(format!("{}: {}", cause.error_type, cause.message)))?;
        }
        field(f, "Code", error.code.as_ref())?;
        field(f, "Status", error.status)?;
        field(f, "Stage", Some(error.stage))?;
        field(f, "Class", Some(context.class))?;
    }
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    field(f, "Rule", given(&context.rule))?;
    field(f, "Follows", context.follows.as_ref())?;
    let attempts = format!("{} known, in {}", context.attempts, count(context.receives.into(), "receive"));
    field(f, "Attempts", (context.receives > 0).then_some(attempts))?;
    field(f, "First failure", context.first_failure_at)?;
    field(f, "Last failure", context.last_failure_at)?;
    field(f, "Redrives", (context.redrives > 0).then_some(context.redrives))?;
    field(f, "Last redrive", context.run.as_ref())?;
    field(f, "Consumer", given(&context.consumer))?;
    field(f, "Policy", given(&context.policy))
}

fn field(f: &mut fmt::Formatter<'_>, name: &str, value: Option<impl ToString>) -> fmt::Result {
    value.map_or(Ok(()), |value| writeln!(f, "{name:<14}{}", printable(&value.to_string())))
}

/// Indented, so that no line of it can pass for a field.
fn block(f: &mut fmt::Formatter<'_>, name: &str, text: &str) -> fmt::Result {
    if !text.is_empty() {
        writeln!(f, "\n{name}")?;
    }
    text.lines().try_for_each(|line| writeln!(f, "  {}", printable(&line.replace('\t', "    "))))
}
