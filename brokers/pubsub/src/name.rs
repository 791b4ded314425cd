//! The names of topics and subscriptions, as users, Google and Backstop spell them.

use std::fmt;

use backstop_driver::{Error, Result};

/// How the name of a Pub/Sub queue starts.
const SCHEME: &str = "pubsub://";

const RETRY_ENDING: &str = "-backstop-retry";
const DEAD_LETTER_ENDING: &str = "-backstop-dlq";

/// A topic or a subscription. Backstop's own come in pairs that share a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name {
    pub(crate) project: String,
    pub(crate) short: String,
}

impl Name {
    /// Reads `pubsub://PROJECT/SUBSCRIPTION`, or Google's own path after the scheme.
    pub(crate) fn of_queue(queue: &str) -> Result<Self> {
        let path =
            queue.split_at_checked(SCHEME.len()).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME)).unzip().1;
        let parts: Vec<_> = path.unwrap_or_default().trim_end_matches('/').split('/').collect();
        let name = match parts[..] {
            [project, short] | ["projects", project, "subscriptions", short] => Self::new(project, short),
            _ => None,
        };
        name.ok_or_else(|| {
            Error::Invalid(format!(
                "name a Pub/Sub queue as {SCHEME}PROJECT/SUBSCRIPTION, where the subscription starts with a letter \
                 and has only letters, digits and -_.~+%"
            ))
        })
    }

    /// Reads `projects/PROJECT/KIND/NAME`. None for anything else, such as `_deleted-topic_`.
    pub(crate) fn of_path(path: &str) -> Option<Self> {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["projects", project, _, short] => Self::new(project, short),
            _ => None,
        }
    }

    /// Names also come from messages, so none may be able to change the path of a request.
    pub(crate) fn new(project: &str, short: &str) -> Option<Self> {
        let is_spelt_with = |text: &str, marks: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        (is_spelt_with(project, "-_.:") && is_spelt_with(short, "-_.~+%"))
            .then(|| Self { project: project.into(), short: short.into() })
    }

    pub(crate) fn topic_path(&self) -> String {
        format!("projects/{}/topics/{}", self.project, self.short)
    }

    pub(crate) fn subscription_path(&self) -> String {
        format!("projects/{}/subscriptions/{}", self.project, self.short)
    }

    /// Backstop's retry topic and subscription for this subscription.
    pub(crate) fn retries(&self) -> Self {
        self.ending_in(RETRY_ENDING)
    }

    /// Backstop's dead-letter subscription for this subscription, or on this dead-letter topic.
    pub(crate) fn dead_letters(&self) -> Self {
        self.ending_in(DEAD_LETTER_ENDING)
    }

    /// What [`dead_letters`](Self::dead_letters) made this name from, if it did.
    pub(crate) fn dead_letters_of(&self) -> Option<Self> {
        Self::new(&self.project, self.short.strip_suffix(DEAD_LETTER_ENDING)?)
    }

    fn ending_in(&self, ending: &str) -> Self {
        Self { project: self.project.clone(), short: format!("{}{ending}", self.short) }
    }
}

/// A subscription's id in contexts and logs.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.project, self.short)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_one_id() {
        for queue in ["pubsub://shop/orders", "PubSub://shop/orders/", "pubsub://projects/shop/subscriptions/orders"] {
            assert_eq!(Name::of_queue(queue).unwrap().to_string(), "pubsub://shop/orders");
        }
        assert_eq!(Name::of_queue("pubsub://example.com:shop/a+b").unwrap().project, "example.com:shop");
    }

    #[test]
    fn a_name_cannot_change_the_path_of_a_request() {
        for path in ["shop", "shop/..", "../orders", "shop/orders:pull", "shop/orders?x", "projects/shop/topics/orders"]
        {
            let refusal = Name::of_queue(&format!("{SCHEME}{path}")).unwrap_err().to_string();
            assert!(refusal.contains("PROJECT/SUBSCRIPTION"), "{refusal}");
        }
    }
}
