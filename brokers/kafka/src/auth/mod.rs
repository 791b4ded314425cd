//! What a client does to log in, and what it learns when it cannot.

mod msk;

use std::ffi::CString;
use std::fmt;
use std::sync::Arc;

use backstop_driver::{Error, Result};
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::{Client, OAuthToken};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

pub(crate) use self::msk::{IamIdentity, Signer};

/// A client's context. A context with more to do holds one, and passes on each method of [`ClientContext`].
#[derive(Clone)]
pub struct Login {
    signer: Option<Signer>,
    secrets: Vec<String>,
    trouble: Arc<Mutex<Option<Trouble>>>,
}

/// Why a client could not connect, in words that hold no password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The login was refused, or could not be made.
    Refused(String),
    /// The TLS handshake failed.
    Tls(String),
    /// Anything else.
    Connection(String),
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(reason) | Self::Tls(reason) | Self::Connection(reason)) = self;
        f.write_str(reason)
    }
}

impl Login {
    pub(crate) fn new(signer: Option<Signer>, secrets: Vec<String>) -> Self {
        Self { signer, secrets, trouble: Arc::default() }
    }

    /// Why the client last failed to connect, if it has.
    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble.lock().clone()
    }

    /// Gives `client` a token, if this login uses one, without waiting to be asked.
    pub(crate) fn hand_token_to(&self, client: &Client<Self>) -> Result<()> {
        let Some(signer) = &self.signer else { return Ok(()) };
        let token = signer.token().map_err(Error::Denied)?;
        let text = CString::new(token.token).expect("base64 has no null");
        let mut problem = [0; 256];
        // SAFETY: the client is alive, librdkafka copies the strings, and the buffer has the length given.
        let answer = unsafe {
            rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                text.as_ptr(),
                token.lifetime_ms,
                c"backstop".as_ptr(),
                std::ptr::null_mut(),
                0,
                problem.as_mut_ptr(),
                problem.len(),
            )
        };
        match RDKafkaErrorCode::from(answer) {
            RDKafkaErrorCode::NoError => Ok(()),
            code => Err(Error::Denied(format!("the token for Amazon MSK was not accepted: {code}"))),
        }
    }

    /// A broker's words are passed on, and it may repeat what it was sent.
    fn without_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

impl ClientContext for Login {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{}", self.without_secrets(message));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let reason = self.without_secrets(reason);
        *self.trouble.lock() = Some(match error.rdkafka_error_code() {
            // It follows the failure that says why.
            Some(RDKafkaErrorCode::AllBrokersDown) => return,
            Some(RDKafkaErrorCode::Authentication) => Trouble::Refused(reason),
            Some(RDKafkaErrorCode::SSL) => Trouble::Tls(reason),
            _ if reason.contains("SSL routines") => Trouble::Tls(reason),
            _ => Trouble::Connection(reason),
        });
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        Ok(self.signer.as_ref().ok_or("this login has no token")?.token()?)
    }
}

impl ConsumerContext for Login {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_that_the_broker_repeats_is_struck() {
        let login = Login::new(None, vec!["hunter2".into()]);
        login.error(KafkaError::Global(RDKafkaErrorCode::Authentication), "bo/hunter2 is unknown");
        login.error(KafkaError::Global(RDKafkaErrorCode::AllBrokersDown), "1/1 brokers are down");
        assert_eq!(login.trouble(), Some(Trouble::Refused("bo/*** is unknown".into())));
    }
}
