//! Where a topic is, and how to reach its cluster.

use std::fmt;
use std::str::FromStr;

use backstop_driver::{Error, Result};
use rdkafka::ClientConfig;

use crate::auth::Login;

const FORM: &str = "write kafka://HOST:PORT/TOPIC?group=GROUP";
const LONGEST_TOPIC: usize = 249;

/// A QUEUE of the form `kafka://HOST:PORT[,HOST:PORT]/TOPIC?group=GROUP`.
///
/// ```
/// let address: backstop_kafka::Address = "kafka://one:9092,two:9092/orders?group=billing".parse()?;
/// assert_eq!((address.topic.as_str(), address.group.as_deref()), ("orders", Some("billing")));
/// # Ok::<(), backstop_driver::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Address {
    /// The bootstrap servers, with commas between them.
    pub servers: String,
    /// The topic.
    pub topic: String,
    /// The consumer group. Sending needs none.
    pub group: Option<String>,
}

impl Address {
    /// What every address starts with.
    pub const SCHEME: &str = "kafka://";

    /// The settings that every client of this cluster starts from. Create it with [`login`](Self::login).
    pub fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("client.id", "backstop").set("bootstrap.servers", &self.servers);
        config.set("allow.auto.create.topics", "false");
        config
    }

    /// The context for one client.
    pub fn login(&self) -> Login {
        Login::default()
    }
}

impl FromStr for Address {
    type Err = Error;

    /// No error repeats the whole text, which may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        let invalid = |problem: &str| Error::Invalid(format!("{problem}: {FORM}"));
        let rest = text.strip_prefix(Self::SCHEME).ok_or_else(|| invalid("this is not a Kafka address"))?;
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.contains('@') || (rest.contains('@') && !place.contains('/')) {
            return Err(Error::Invalid(
                "a Kafka address takes no user or password: put them in a client properties file, and add config=FILE"
                    .into(),
            ));
        }
        let (servers, topic) = place.split_once('/').unwrap_or((place, ""));
        if !servers.split(',').all(is_host_and_port) {
            return Err(invalid("each server of a Kafka address needs a host and a port"));
        }
        if !is_topic_name(topic) {
            return Err(invalid(&format!(
                "a Kafka address needs a topic, of up to {LONGEST_TOPIC} letters, digits, dots, dashes and underscores"
            )));
        }
        let mut group = None;
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            let slot = match &*name {
                "group" => &mut group,
                _ => return Err(invalid(&format!("a Kafka address has no parameter {name:?}"))),
            };
            if value.is_empty() || value.contains(char::is_control) || slot.replace(value.into_owned()).is_some() {
                return Err(invalid(&format!("{name}= needs one value")));
            }
        }
        Ok(Self { servers: servers.into(), topic: topic.into(), group })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}/{}", Self::SCHEME, self.servers, self.topic)?;
        match &self.group {
            Some(group) => {
                write!(f, "?group={}", String::from_iter(url::form_urlencoded::byte_serialize(group.as_bytes())))
            }
            None => Ok(()),
        }
    }
}

fn is_host_and_port(server: &str) -> bool {
    server.rsplit_once(':').is_some_and(|(host, port)| url::Host::parse(host).is_ok() && port.parse::<u16>().is_ok())
}

/// Whether Kafka allows a topic to have this name.
pub(crate) fn is_topic_name(name: &str) -> bool {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=LONGEST_TOPIC).contains(&name.len()) && name.chars().all(is_legal) && name != "." && name != ".."
}
