//! Ed25519 signatures, kept in a custom section so that one file is still one version.

use std::fmt;
use std::str::FromStr;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use crate::LoadError;
use crate::file::{PolicyFile, SIGNATURE};

/// The section holds this byte, the public key and the signature.
const FORMAT: u8 = 1;
/// Signed ahead of the hash, so that a signature made for anything else cannot pass as one of ours.
const PURPOSE: &[u8] = b"backstop policy signature 1\n";

// Both kinds of key are 32 bytes. Their labels keep a secret from being deployed as a public key.
const PUBLIC_LABEL: &str = "ed25519:";
const SECRET_LABEL: &str = "ed25519-secret:";

/// A key that signs policies.
///
/// ```
/// use backstop_host::{PublicKey, STOCK_WASM, SecretKey};
///
/// let key = SecretKey::generate()?;
/// let signed = key.sign(STOCK_WASM)?;
/// assert_eq!(PublicKey::signer_of(&signed)?, key.public());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// A new key, from the system's randomness.
    pub fn generate() -> std::io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self(SigningKey::from_bytes(&seed)))
    }

    /// The key that checks its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// The secret, as text that [`str::parse`] reads.
    pub fn reveal(&self) -> String {
        format!("{SECRET_LABEL}{}", hex::encode(self.0.as_bytes()))
    }

    /// A copy of `wasm` with this key's signature in place of any other.
    pub fn sign(&self, wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
        let file = PolicyFile::parse(wasm)?;
        let signature = self.0.sign(&signed_text(&file)).to_bytes();
        Ok(file.with_section(SIGNATURE, &[&[FORMAT], &self.public().0.as_bytes()[..], &signature].concat()))
    }
}

impl FromStr for SecretKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(Self(SigningKey::from_bytes(&decode(text, SECRET_LABEL, "secret")?)))
    }
}

/// A key that checks signatures, written `ed25519:` and 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// The key whose signature of `wasm` holds. Whether to trust it is the caller's question.
    pub fn signer_of(wasm: &[u8]) -> Result<Self, LoadError> {
        let file = PolicyFile::parse(wasm)?;
        let section = file.section(SIGNATURE).ok_or(LoadError::Unsigned)?;
        let verified = || {
            let (key, signature) = section.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            let key = VerifyingKey::from_bytes(key).ok()?;
            key.verify_strict(&signed_text(&file), &Signature::from_slice(signature).ok()?).ok()?;
            Some(Self(key))
        };
        verified().ok_or(LoadError::BadSignature)
    }
}

impl FromStr for PublicKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = decode(text, PUBLIC_LABEL, "public")?;
        VerifyingKey::from_bytes(&bytes).map(Self).map_err(|_| "this is not a valid ed25519 public key".into())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC_LABEL}{}", hex::encode(self.0.as_bytes()))
    }
}

fn signed_text(file: &PolicyFile<'_>) -> Vec<u8> {
    [PURPOSE, &file.hash()].concat()
}

/// The error never repeats `text`, which may be a secret.
fn decode(text: &str, label: &str, kind: &str) -> Result<[u8; 32], String> {
    let digits = text.trim_start_matches('\u{FEFF}').trim().strip_prefix(label);
    digits.and_then(|digits| hex::FromHex::from_hex(digits).ok()).ok_or_else(|| {
        format!("a {kind} key is `{label}` and 64 hexadecimal digits, as `backstop policy keygen` makes it")
    })
}
