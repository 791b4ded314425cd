//! What went wrong with a message.

use serde::{Deserialize, Serialize};

use crate::text::tidy;

/// Whether trying again can help.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = crate::text::one_of::<Class>)]
pub enum Class {
    /// It may pass by itself.
    Transient,
    /// A dependency asked for less traffic.
    Throttled,
    /// The same message will fail the same way.
    Permanent,
    /// The failure does not say.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Class {
    /// Its spelling in logs, JSON and flags.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Where the work on a message stopped.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = crate::text::one_of::<Stage>)]
pub enum Stage {
    /// The body could not be turned into the handler's input.
    Decode,
    /// The handler returned an error.
    #[default]
    Handle,
    /// The handler panicked, or its process died.
    Crash,
    /// The handler was still running when its time ran out.
    Timeout,
    /// Backstop's state store failed.
    Store,
}

impl Stage {
    /// Its spelling in logs, JSON and flags.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// One error beneath a failure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct InnerError {
    /// Empty when the language does not say.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub error_type: String,
    /// Its text.
    pub message: String,
}

/// A failed attempt, in terms that no language owns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// As the language names it.
    #[serde(rename = "type")]
    pub error_type: String,
    /// A fuller name than the runtime reports, such as a Python type with its module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_type: Option<String>,
    /// Its text.
    pub message: String,
    /// An AWS error code, SQLSTATE, errno name or gRPC status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// The HTTP status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<InnerError>,
    /// Where the work stopped.
    pub stage: Stage,
    /// How long the dependency asked callers to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u32>,
    /// The class that the handler stated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated_class: Option<Class>,
    /// The stack trace. Dead letters keep as much as they have room for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stack: String,
}

impl Failure {
    /// An error that a handler returned.
    pub fn new(error_type: impl Into<String>, message: impl Into<String>) -> Self {
        Self { error_type: error_type.into(), message: message.into(), ..Self::default() }
    }

    /// The same failure, at another stage.
    pub fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    /// The type and text of each cause, as a policy is given them. A full type comes first, with no text,
    /// so that a policy finds the error by either of its names.
    pub fn causes_for_policy(&self) -> impl Iterator<Item = (&str, &str)> {
        let causes = self.causes.iter().map(|cause| (cause.error_type.as_str(), cause.message.as_str()));
        self.full_type.iter().map(|name| (name.as_str(), "")).chain(causes)
    }

    /// Cuts it to the sizes that the policy contract promises, in characters that SQS accepts.
    pub fn tidied(mut self) -> Self {
        const NAME: usize = 512;
        const TEXT: usize = 4096;
        const STACK: usize = 8192;
        const CAUSES: usize = 8;

        tidy(&mut self.error_type, NAME);
        tidy(&mut self.message, TEXT);
        tidy(&mut self.stack, STACK);
        for name in self.code.iter_mut().chain(&mut self.full_type) {
            tidy(name, NAME);
        }
        // The root cause says the most, so a long chain loses its middle.
        let room = CAUSES - usize::from(self.full_type.is_some());
        if self.causes.len() > room {
            self.causes.drain(room - CAUSES / 2..self.causes.len() - CAUSES / 2);
        }
        for cause in &mut self.causes {
            tidy(&mut cause.error_type, NAME);
            tidy(&mut cause.message, TEXT);
        }
        self
    }
}
