//! Sees into a body that is Base64, compressed or Celery's, so that filters can read it. No message is changed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use serde_json::value::RawValue;

/// Real chains have two steps. The bound keeps a crafted body cheap.
const MOST_STEPS: usize = 4;
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];
/// Deflate with the usual window. Base64 of text never begins with this, an `x`.
const ZLIB_MAGIC: u8 = 0x78;
const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
static ALPHABETS: [GeneralPurpose; 2] =
    [GeneralPurpose::new(&STANDARD, ANY_PADDING), GeneralPurpose::new(&URL_SAFE, ANY_PADDING)];

/// What was found within a body.
///
/// ```
/// use backstop_host::Decoding;
///
/// assert_eq!(Decoding::of(b"eyJpZCI6N30=", 1024).text.as_deref(), Some(r#"{"id":7}"#));
/// // Any word of the right length is Base64 too.
/// assert_eq!(Decoding::of(b"order123", 1024).text, None);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Decoding {
    /// The body with its encodings undone, within any SNS envelope. None if it has none that can be.
    pub text: Option<String>,
    /// What was undone, outermost first: `Base64`, `gzip`, `zlib` or `Celery`.
    pub encodings: Vec<&'static str>,
    /// Whether something was left encoded because it is over the limit.
    pub is_too_large: bool,
}

impl Decoding {
    /// The limit for a policy, whose fuel and memory are sized for the largest SQS message.
    pub const POLICY_LIMIT: usize = 1 << 20;

    /// Decodes `body`, and gives up on any step that yields more than `limit` bytes.
    pub fn of(body: &[u8], limit: usize) -> Self {
        let mut decoding = Self::default();
        let outer = decoding.peel(body, limit);
        let message = as_message(outer.as_ref().map_or(body, |outer| outer.as_bytes()));
        let inner = decoding.open_envelopes(&message, limit);
        Self { text: inner.or(outer), ..decoding }
    }

    /// The same body with a decoded payload, if it has an encoded one.
    fn open_envelopes(&mut self, message: &backstop_policy::Message, limit: usize) -> Option<String> {
        let layers = message.layers();
        let is_wrapped = message.text() != Some(layers.payload());
        let peeled = is_wrapped.then(|| self.peel(layers.payload().as_bytes(), limit)).flatten();
        let payload = self.open_celery(peeled.as_deref().unwrap_or(layers.payload()), limit).or(peeled)?;
        Some(message.with_payload(&payload))
    }

    /// On a broker with no headers, Celery sends them as JSON, with the task's arguments encoded in `body`.
    fn open_celery(&mut self, envelope: &str, limit: usize) -> Option<String> {
        if !envelope.contains(r#""body_encoding""#) {
            return None;
        }
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_str(envelope).ok()?;
        let encoded: String = serde_json::from_str(members.get("body")?.get()).ok()?;
        let depth = self.encodings.len();
        let arguments = self.peel(encoded.as_bytes(), limit)?;
        let Ok(arguments) = serde_json::from_str(&arguments) else {
            self.encodings.truncate(depth);
            return None;
        };
        self.encodings.insert(depth, "Celery");
        members.insert("body".into(), arguments);
        serde_json::to_string(&members).ok()
    }

    /// The text beneath a chain of encodings. Much is valid Base64 by chance, so the text counts only if it is JSON,
    /// or a checksum has vouched for it.
    fn peel(&mut self, bytes: &[u8], limit: usize) -> Option<String> {
        let (mut bytes, mut steps, mut best) = (Cow::Borrowed(bytes), Vec::new(), None);
        while steps.len() < MOST_STEPS
            && let Some((encoding, decoded)) = undo_one(&bytes, limit)
        {
            if decoded.len() > limit {
                self.is_too_large = true;
                break;
            }
            steps.push(encoding);
            if let Ok(text) = str::from_utf8(&decoded).map(|text| text.trim_start_matches('\u{FEFF}'))
                && (encoding != "Base64" || is_json_document(text))
            {
                best = Some((text.to_owned(), steps.len()));
            }
            bytes = decoded.into();
        }
        let (text, depth) = best?;
        self.encodings.extend(&steps[..depth]);
        Some(text)
    }
}

/// Whether `text` is an object or an array, and so has fields.
pub fn is_json_document(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && serde_json::from_str::<&RawValue>(text).is_ok()
}

/// What the outermost encoding holds, cut off just past `limit`.
fn undo_one(bytes: &[u8], limit: usize) -> Option<(&'static str, Vec<u8>)> {
    let inflate = |reader: &mut dyn Read| {
        let mut inflated = Vec::new();
        reader.take(limit as u64 + 1).read_to_end(&mut inflated).ok().map(|_| inflated)
    };
    match bytes.trim_ascii_start().first()? {
        _ if bytes.starts_with(&GZIP_MAGIC) => Some(("gzip", inflate(&mut MultiGzDecoder::new(bytes))?)),
        &ZLIB_MAGIC => Some(("zlib", inflate(&mut ZlibDecoder::new(bytes))?)),
        b'{' | b'[' => None,
        _ => {
            // MIME and the `base64` command break their lines.
            let digits: Vec<u8> = bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            Some(("Base64", ALPHABETS.iter().find_map(|alphabet| alphabet.decode(&digits).ok())?))
        }
    }
}

fn as_message(body: &[u8]) -> backstop_policy::Message {
    let (id, source, attributes, group) = Default::default();
    backstop_policy::Message { body: body.into(), id, source, attributes, group }
}
