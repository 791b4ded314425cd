//! The flags that choose dead letters.

use backstop_dlq::{Filter, Moment, Pattern};
use backstop_engine::{Class, Reason, parse_duration};

use crate::input::name_and_value;

#[derive(clap::Args)]
#[command(next_help_heading = "Filter (all flags must match; a repeated flag means either; * and ? are wildcards)")]
pub(super) struct FilterArgs {
    /// A cause from `dlq summary`
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = cause)]
    cause: Vec<String>,
    /// transient, throttled, permanent or unknown
    #[arg(long, value_delimiter = ',')]
    class: Vec<Class>,
    /// The rule that parked it
    #[arg(long, value_name = "NAME")]
    rule: Vec<Pattern>,
    /// Why it was parked, such as permanent, exhausted or follows
    #[arg(long, value_delimiter = ',')]
    reason: Vec<Reason>,
    /// Plain text in its error's type, message, code or causes, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = not_blank)]
    error: Vec<String>,
    /// Arrived at or after this: 2h (ago), 2027-01-02, or 2027-01-02T05:00 in UTC or with an offset
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Moment>,
    /// Arrived before this
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Moment>,
    /// A message attribute
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    attribute: Vec<(String, String)>,
    /// A field of the JSON body, inside any SNS, EventBridge or S3 envelope, Base64 or gzip, such as customer.id=7
    #[arg(long, value_name = "PATH=VALUE", value_parser = name_and_value)]
    field: Vec<(String, String)>,
    /// Its message group
    #[arg(long)]
    group: Vec<Pattern>,
    /// The name or ARN of the queue, rule, schedule, topic or function that it came from
    #[arg(long, value_name = "QUEUE")]
    source: Vec<Pattern>,
    /// Its first id, or its id on the dead-letter queue
    #[arg(long, value_delimiter = ',')]
    id: Vec<String>,
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Self {
        let patterns =
            |pairs: Vec<(String, String)>| pairs.into_iter().map(|(name, value)| (name, value.into())).collect();
        Self {
            causes: args.cause,
            classes: args.class,
            rules: args.rule,
            reasons: args.reason,
            errors: args.error,
            since: args.since,
            until: args.until,
            attributes: patterns(args.attribute),
            fields: patterns(args.field),
            groups: args.group,
            sources: args.source,
            ids: args.id,
        }
    }
}

fn cause(text: &str) -> Result<String, &'static str> {
    let well_formed = text.len() == 8 && text.chars().all(|c| c.is_ascii_hexdigit());
    well_formed.then(|| text.to_lowercase()).ok_or("give the eight digits that `backstop dlq summary` shows")
}

/// An unset shell variable must not choose every message.
fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is blank, and so would match every error") } else { Ok(text.into()) }
}

fn moment(text: &str) -> Result<Moment, &'static str> {
    let text = text.trim();
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    if let Some(instant) = text.parse::<jiff::Timestamp>().ok().or_else(in_utc) {
        return Ok(Moment::At(instant.into()));
    }
    let span = parse_duration(text.trim_end_matches("ago"));
    span.map(|span| Moment::SecondsAgo(span.as_secs()))
        .map_err(|_| "write a time ago such as 2h, a date such as 2027-01-02, or a time such as 2027-01-02T05:00")
}

#[cfg(test)]
mod tests {
    use backstop_engine::Timestamp;

    use super::*;

    #[test]
    fn a_time_is_an_age_a_date_or_an_instant() {
        let midnight = Ok(Moment::At(Timestamp::from_millis(1_798_848_000_000)));
        for text in ["2027-01-02", "2027-01-02 00:00:00", "2027-01-02T00:00Z", "2027-01-02T01:00:00+01:00"] {
            assert_eq!(moment(text), midnight, "{text}");
        }
        assert_eq!(moment("2h ago"), Ok(Moment::SecondsAgo(7200)));
        assert!(moment("01/02/2027").is_err() && moment("5").is_err());
    }
}
