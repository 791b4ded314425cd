//! Java's key stores and trust stores, turned into the PEM text that librdkafka takes.

use base64::prelude::{BASE64_STANDARD, Engine};
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use regex_lite::Regex;

use super::properties::read_file;

/// The first bytes of the formats that only Java reads: JKS and JCEKS.
const JAVA_ONLY: [[u8; 4]; 2] = [[0xFE, 0xED, 0xFE, 0xED], [0xCE, 0xCE, 0xCE, 0xCE]];

/// What a store holds, in PEM. Either part may be empty.
#[derive(Default)]
pub(super) struct Store {
    /// The key's own certificate comes first.
    pub(super) certificates: String,
    /// It is not encrypted.
    pub(super) key: String,
}

/// A PKCS12 file has one password. In PEM, only the key has one.
#[derive(Clone, Copy, Default)]
pub(super) struct Passwords<'a> {
    pub(super) store: &'a str,
    pub(super) key: &'a str,
}

impl Store {
    /// The bytes say which format it has: Java too opens a PKCS12 file whose type is given as JKS.
    pub(super) fn read(path: &str, passwords: Passwords<'_>) -> Result<Self, String> {
        let bytes = read_file(path)?;
        if JAVA_ONLY.iter().any(|magic| bytes.starts_with(magic)) {
            return Err(format!(
                "it is a JKS store, which only Java reads. Convert it, and name the new file: \
                 keytool -importkeystore -srckeystore {path} -destkeystore NEW.p12 -deststoretype PKCS12"
            ));
        }
        match Pkcs12::from_der(&bytes) {
            Ok(store) => Self::from_pkcs12(&store, passwords.store).map_err(|error| pkcs12_problem(&error)),
            Err(_) => Self::from_pem(&String::from_utf8_lossy(&bytes), passwords.key),
        }
    }

    fn from_pkcs12(store: &Pkcs12, password: &str) -> Result<Self, ErrorStack> {
        let opened = store.parse2(password)?;
        let mut store = Self::default();
        for certificate in opened.cert.into_iter().chain(opened.ca.into_iter().flatten()) {
            store.certificates += &String::from_utf8_lossy(&certificate.to_pem()?);
        }
        if let Some(key) = opened.pkey {
            store.key = String::from_utf8_lossy(&key.private_key_to_pem_pkcs8()?).into_owned();
        }
        Ok(store)
    }

    /// Takes PEM with any line breaks or none, since a properties file joins the lines of a value.
    pub(super) fn from_pem(text: &str, key_password: &str) -> Result<Self, String> {
        let mut store = Self::default();
        let block = Regex::new("-----BEGIN ([A-Z ]+)-----([^-]*)-----END").expect("a valid pattern");
        for (_, [label, body]) in block.captures_iter(text).map(|found| found.extract()) {
            let der = BASE64_STANDARD.decode(String::from_iter(body.split_whitespace()));
            let der = der.map_err(|_| "its PEM text is damaged")?;
            match label {
                "CERTIFICATE" => store.certificates += &pem(label, &der),
                _ if label.ends_with("PRIVATE KEY") => store.key = unlocked(&pem(label, &der), key_password)?,
                _ => {}
            }
        }
        if store.certificates.is_empty() && store.key.is_empty() {
            return Err("it is neither PEM nor PKCS12".into());
        }
        Ok(store)
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}

fn unlocked(key: &str, password: &str) -> Result<String, &'static str> {
    let key = PKey::private_key_from_pem_passphrase(key.as_bytes(), password.as_bytes());
    let key = key.and_then(|key| key.private_key_to_pem_pkcs8());
    Ok(String::from_utf8_lossy(&key.map_err(|_| "its key does not open: check ssl.key.password")?).into_owned())
}

fn pkcs12_problem(error: &ErrorStack) -> String {
    if error.errors().iter().any(|error| error.reason() == Some("unsupported")) {
        return "it uses an obsolete cipher. Write it anew with `keytool -importkeystore` from Java 17 or later".into();
    }
    "it does not open: check the store's password".into()
}
