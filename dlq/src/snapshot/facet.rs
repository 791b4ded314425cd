//! The things about a dead letter that filters ask about, each as a list of texts.

use std::borrow::Cow;

use backstop_policy::{Layers, Message};

use crate::fields::{self, as_message};
use crate::filter::{attribute_values, error_lines};
use crate::{Letter, Unreadable, decoded, queue_name};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Facet {
    Id,
    Class,
    Rule,
    Reason,
    /// In lower case.
    Error,
    Group,
    Source,
    CameBack,
    /// Why its body has no fields to read.
    Unreadable,
    Attribute(String),
    Field(String),
}

pub(super) const TOO_LARGE: &str = "too-large";

impl Facet {
    /// Those that do not depend on the names that messages use.
    pub(super) const FIXED: [Self; 9] = [
        Self::Id,
        Self::Class,
        Self::Rule,
        Self::Reason,
        Self::Error,
        Self::Group,
        Self::Source,
        Self::CameBack,
        Self::Unreadable,
    ];

    pub(super) fn values<'a>(&self, letter: &'a Letter, layers: &'a [Layers<'_>]) -> Vec<Cow<'a, str>> {
        let given = |value: Option<&'a str>| value.into_iter().map(Cow::Borrowed).collect();
        match self {
            Self::Id => vec![letter.id().into(), letter.delivery.id.as_str().into()],
            Self::Class => given(Some(letter.class().as_str())),
            Self::Rule => given(Some(letter.rule())),
            Self::Reason => given(letter.reason().map(|reason| reason.as_str())),
            Self::Error => letter.error().into_iter().flat_map(error_lines).map(Cow::Owned).collect(),
            Self::Group => given(letter.content().group.as_deref()),
            Self::Source => {
                let source = letter.source().unwrap_or_default();
                vec![source.into(), queue_name(source).into()]
            }
            Self::CameBack => given(letter.came_back_from()),
            Self::Unreadable => given(fields::pass(&letter.content().body, |_| false).err().map(|why| match why {
                Unreadable::NotJson => "not-json",
                Unreadable::TooLarge => TOO_LARGE,
            })),
            Self::Attribute(name) => attribute_values(letter.content(), name).collect(),
            Self::Field(path) => layers.iter().flat_map(|body| body.fields(path)).collect(),
        }
    }
}

/// A body as it is, and then its decoded form if it has one.
pub(super) struct Bodies(Vec<Message>);

impl Bodies {
    pub(super) fn of(letter: &Letter) -> Self {
        let body = &letter.content().body;
        let forms = [body.as_bytes().to_vec()].into_iter().chain(decoded(body).text.map(String::into_bytes));
        Self(forms.map(as_message).collect())
    }

    pub(super) fn layers(&self) -> Vec<Layers<'_>> {
        self.0.iter().map(Message::layers).collect()
    }
}
