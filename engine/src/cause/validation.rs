//! Reads the reports of pydantic and zod, which differ by field and are otherwise mostly data.

use serde_json::Value;

use crate::redact::Mask;
use crate::text::shorten;

const LONGEST_SUMMARY: usize = 600;

/// One complaint about one field.
struct Issue {
    /// The steps to the field. Places in lists are among them.
    path: Vec<String>,
    /// The library's name for what is wrong.
    kind: String,
}

/// Such as `validation error for Order: items.#.quantity (int_parsing)`. None for any other text.
pub(super) fn summary(text: &str, mask: &Mask<'_>) -> Option<String> {
    let (heading, issues) = pydantic(text, mask).or_else(|| zod(text))?;
    let describe = |Issue { path, kind }: &Issue| {
        let steps: Vec<_> = path.iter().map(|step| mask.text(step)).collect();
        format!("{} ({})", steps.join("."), mask.label(kind)).trim_start().to_owned()
    };
    let mut fields: Vec<_> = issues.iter().map(describe).collect();
    fields.sort();
    fields.dedup();
    let mut summary = format!("{heading}: {}", fields.join(", "));
    shorten(&mut summary, LONGEST_SUMMARY);
    (!fields.is_empty()).then_some(summary)
}

/// ```text
/// 1 validation error for Order
/// items.0.quantity
///   Input should be greater than 0 [type=greater_than, input_value=-4, input_type=int]
/// ```
fn pydantic(text: &str, mask: &Mask<'_>) -> Option<(String, Vec<Issue>)> {
    let mut lines = text.lines();
    let (count, model) = lines.next()?.split_once(" validation error")?;
    count.parse::<u32>().ok()?;
    let heading = format!("validation error for {}", mask.label(model.split_once(" for ")?.1));

    let (mut issues, mut field) = (Vec::new(), "");
    for line in lines {
        if !line.starts_with(' ') {
            field = line;
        } else if let Some((_, details)) = line.split_once(" [type=").or_else(|| line.split_once(" (type=")) {
            let kind = details.split([',', ';', ']', ')']).next()?.to_owned();
            issues.push(Issue { path: pydantic_path(std::mem::take(&mut field), &kind), kind });
        }
    }
    Some((heading, issues))
}

fn pydantic_path(field: &str, kind: &str) -> Vec<String> {
    // A key that has dots of its own is in backticks, and is data.
    let outside_backticks: Vec<_> = field.split('`').step_by(2).collect();
    let mut path: Vec<String> = outside_backticks.join("#").replace(" -> ", ".").split('.').map(Into::into).collect();
    // The name of a field that the model lacks is the producer's, and could be anything.
    if let Some(last) = path.last_mut().filter(|_| kind.contains("extra")) {
        *last = "#".into();
    }
    path
}

/// A JSON list of issues, each with a `code` and then a `path`. A long one has lost its middle, so
/// it is not parsed whole.
fn zod(text: &str) -> Option<(String, Vec<Issue>)> {
    text.trim_start().strip_prefix('[')?;
    let first_value = |json: &str| serde_json::Deserializer::from_str(json).into_iter::<Value>().next()?.ok();
    let issue = |after_code: &str| {
        let kind = first_value(after_code)?.as_str()?.to_owned();
        let path = first_value(after_code.split_once("\"path\":")?.1)?;
        let steps = path.as_array()?.iter().map(|step| step.as_str().unwrap_or("#").to_owned());
        Some(Issue { path: steps.collect(), kind })
    };
    Some(("validation error".into(), text.split("\"code\":").skip(1).filter_map(issue).collect()))
}
