//! Holds an error against the body, to tell a bad message from a bad reply or a bug.
//!
//! An error is read as [`Complaint`]s, such as "`quantity` is the text `two`", and the body is searched for each.

mod body;
mod complaint;
mod prose;
mod refusals;
mod schemas;
mod text;

use std::cell::OnceCell;

use backstop_policy::{Failure, Message};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use body::{Body, Finding};
use complaint::Complaint;

/// An error with more complaints than this is judged by its first ones.
const MAX_COMPLAINTS: usize = 32;

/// What the body can show about an error.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Evidence {
    /// The payload does not parse as JSON.
    NotJson,
    /// The payload parses as neither XML nor JSON.
    NotXml,
    /// The body is not UTF-8.
    NotUtf8,
    /// A schema library describes what it refused, and the body fits the description.
    FailsSchema,
    /// A schema library describes what it refused, and the body does not bear that out.
    OtherData,
    /// The error finds fault with a field that the body has.
    BadField,
    /// The error quotes a value that the body holds.
    BadValue,
    /// The error asks for a field that the body lacks.
    MissingField,
    /// The error says which value was refused, or which field was missing, and the body shows otherwise.
    Refuted,
    /// The error gives a reason, in which no field or value of the body appears.
    OtherReason,
}

/// The evidence for one failure. The body is parsed at most once, and only if the error has a complaint.
pub(crate) struct Inquiry<'a> {
    message: &'a Message,
    body: Body<'a>,
    schema_findings: OnceCell<Vec<Finding>>,
}

impl<'a> Inquiry<'a> {
    pub(crate) fn new(message: &'a Message) -> Self {
        Self { message, body: Body::of(message), schema_findings: OnceCell::new() }
    }

    pub(crate) fn shows(&self, evidence: Evidence, failure: Option<&Failure>) -> bool {
        let texts = || failure.into_iter().flat_map(Failure::texts);
        let findings = |read: fn(&str) -> Vec<Complaint>| {
            let complaints = texts().flat_map(read).take(MAX_COMPLAINTS);
            self.body.findings(&complaints.collect::<Vec<_>>())
        };
        let schema_findings = || self.schema_findings.get_or_init(|| findings(schemas::complaints));
        match evidence {
            Evidence::NotJson => !self.is_json(),
            Evidence::NotXml => !self.is_json() && !self.is_xml(),
            Evidence::NotUtf8 => self.message.text().is_none(),
            Evidence::FailsSchema => agree(schema_findings()),
            Evidence::OtherData => !schema_findings().is_empty() && !agree(schema_findings()),
            Evidence::BadField => findings(prose::fields).contains(&Finding::Confirmed),
            Evidence::BadValue => findings(prose::values).contains(&Finding::Confirmed),
            Evidence::MissingField => findings(prose::fields).contains(&Finding::Absent),
            // A case that is written without a body has `{}`, and is judged by its error alone.
            Evidence::Refuted | Evidence::OtherReason if self.message.body == b"{}" => false,
            Evidence::Refuted => {
                let findings = findings(claims);
                !findings.is_empty() && findings.iter().all(|finding| *finding == Finding::Contradicted)
            }
            Evidence::OtherReason => {
                texts().any(prose::gives_reason)
                    && !self.body.is_mentioned_in(texts())
                    && findings(prose::fields).iter().all(|finding| *finding == Finding::Contradicted)
            }
        }
    }

    /// Parsers refuse a byte-order mark, which the message's text leaves out.
    fn is_json(&self) -> bool {
        let has_mark = self.message.body.starts_with("\u{FEFF}".as_bytes());
        !has_mark && serde_json::from_str::<IgnoredAny>(self.message.layers().payload()).is_ok()
    }

    fn is_xml(&self) -> bool {
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        roxmltree::Document::parse_with_options(self.message.layers().payload(), options).is_ok()
    }
}

/// The complaints that say enough for a body to prove them wrong.
fn claims(text: &str) -> Vec<Complaint> {
    let mut claims = refusals::claims(text);
    if claims.is_empty() {
        claims.extend(prose::absences(text));
    }
    claims
}

/// A reply can share a field with the body by chance, so one complaint that does not fit outweighs the rest.
/// That a field is absent proves nothing alone: the body lacks most fields of any reply.
fn agree(findings: &[Finding]) -> bool {
    findings.contains(&Finding::Confirmed) && !findings.contains(&Finding::Contradicted)
}
