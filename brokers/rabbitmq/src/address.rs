//! The URL of a queue.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use backstop_driver::{Error, Result};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::is_sendable_short_string;
use lapin::uri::{AMQPScheme, AMQPUri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::Url;

const FORM: &str = "write amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME, and percent-encode any / ? # @ or % in them";
const OPTIONS: &str = "queue, dlq, ordered, management, cacertfile, certfile, keyfile, heartbeat, connection_timeout, \
                       frame_max, channel_max and auth_mechanism";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `amqp://USER:PASSWORD@HOST:PORT/VHOST?queue=NAME`. It is shown without its login, and no error repeats it.
///
/// ```
/// let address: backstop_rabbitmq::Address = "amqp://app:secret@mq/shop?queue=orders".parse().unwrap();
/// assert_eq!(address.to_string(), "amqp://mq:5672/shop?queue=orders");
/// ```
#[derive(Clone)]
pub struct Address {
    pub(crate) uri: AMQPUri,
    pub(crate) tls: OwnedTLSConfig,
    pub(crate) queue: String,
    pub(crate) dead_letter_queue: Option<String>,
    pub(crate) ordered: Option<bool>,
    pub(crate) management: Option<Url>,
}

impl Address {
    /// The queue's name.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// `HOST:PORT`.
    pub(crate) fn server(&self) -> String {
        let (host, port) = (&self.uri.authority.host, self.uri.authority.port);
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    /// The URL of any queue of this virtual host, with no login.
    pub(crate) fn of_queue(&self, queue: &str) -> String {
        let (vhost, queue) = (utf8_percent_encode(&self.uri.vhost, ESCAPED), utf8_percent_encode(queue, ESCAPED));
        format!("{}://{}/{vhost}?queue={queue}", self.uri.scheme, self.server())
    }

    /// Only a broker on its usual port is taken to own the usual port of the management API.
    fn usual_management(&self) -> Option<Url> {
        let (scheme, port) = match (&self.uri.scheme, self.uri.authority.port) {
            (AMQPScheme::AMQP, 5672) => ("http", 15672),
            (AMQPScheme::AMQPS, 5671) => ("https", 15671),
            _ => return None,
        };
        let mut url = Url::parse(&format!("{scheme}://{}", self.server())).ok()?;
        url.set_port(Some(port)).ok()?;
        Some(url)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A parser's own complaint may quote part of a password.
        let malformed = || Error::Invalid(format!("the RabbitMQ URL is not valid: {FORM}"));
        let mut url = Url::parse(text.trim()).map_err(|_| malformed())?;
        // An unescaped slash in a password moves the rest of it into the path.
        if url.path().contains('@') || url.username().is_empty() && url.query().is_some_and(|query| query.contains('@'))
        {
            return Err(malformed());
        }
        // The client reads its own options only in lower case.
        let options: Vec<_> =
            url.query_pairs().map(|(option, value)| (option.to_ascii_lowercase(), value.into_owned())).collect();
        if options.iter().map(|(option, _)| option).collect::<HashSet<_>>().len() < options.len() {
            return Err(invalid("gives an option twice; keep one"));
        }
        url.query_pairs_mut().clear().extend_pairs(&options);
        let mut uri: AMQPUri = url.as_str().parse().map_err(|_| malformed())?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        let mut address = Self {
            uri,
            tls: OwnedTLSConfig::default(),
            queue: String::new(),
            dead_letter_queue: None,
            ordered: None,
            management: None,
        };
        address.management = address.usual_management();
        let (mut certificate, mut key) = (None, None);
        for (option, value) in options {
            match &*option {
                "queue" => address.queue = queue_name("queue", &value)?,
                "dlq" => address.dead_letter_queue = Some(queue_name("dlq", &value)?),
                "ordered" => address.ordered = Some(flag(&value)?),
                "management" => address.management = management(&value)?,
                "cacertfile" => address.tls.cert_chain = Some(read("cacertfile", &value)?),
                "certfile" => certificate = Some(read("certfile", &value)?),
                "keyfile" => key = Some(read("keyfile", &value)?),
                "heartbeat" | "connection_timeout" | "frame_max" | "channel_max" | "auth_mechanism" => {}
                _ => return Err(invalid(format!("has an unknown option; the options are {OPTIONS}"))),
            }
        }
        address.tls.identity = match (certificate, key) {
            (Some(pem), Some(key)) => Some(OwnedIdentity::PKCS8 { pem: pem.into(), key: key.into() }),
            (None, None) => None,
            _ => return Err(invalid("needs both certfile and keyfile, or neither")),
        };
        if address.uri.scheme == AMQPScheme::AMQP && address.tls != OwnedTLSConfig::default() {
            return Err(invalid("names certificates, but amqp:// is not encrypted; use amqps://"));
        }
        if address.queue.is_empty() {
            return Err(invalid(format!("names no queue: {FORM}")));
        }
        if address.dead_letter_queue.as_ref() == Some(&address.queue) {
            return Err(invalid("gives the queue as its own dlq; name another"));
        }
        Ok(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.of_queue(&self.queue))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn invalid(fault: impl fmt::Display) -> Error {
    Error::Invalid(format!("the RabbitMQ URL {fault}"))
}

fn queue_name(option: &str, name: &str) -> Result<String> {
    match !name.is_empty() && is_sendable_short_string(name) {
        true => Ok(name.to_owned()),
        false => Err(invalid(format!("needs a name of 1 to 255 bytes after {option}="))),
    }
}

fn flag(value: &str) -> Result<bool> {
    value.to_ascii_lowercase().parse().map_err(|_| invalid("needs true or false after ordered="))
}

fn management(value: &str) -> Result<Option<Url>> {
    if value.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    let url =
        Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
    url.map(Some)
        .ok_or_else(|| invalid("needs off, or a URL with no login such as https://HOST:15671, after management="))
}

fn read(option: &str, path: &str) -> Result<String> {
    std::fs::read_to_string(path)
        .map_err(|error| invalid(format!("has the {option} {path}, which cannot be read: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_option_is_passed_over() {
        let address: Address = "amqp://mq/?Queue=a+b%2B&Heartbeat=7".parse().unwrap();
        assert_eq!((address.queue(), address.uri.query.heartbeat), ("a b+", Some(7)));
        let refusal = "amqp://mq/?queue=a&QUEUE=b".parse::<Address>().unwrap_err();
        assert!(refusal.to_string().contains("twice"), "{refusal}");
    }
}
