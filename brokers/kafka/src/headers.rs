//! Reads and writes headers through librdkafka itself, since rdkafka panics on a name that is not UTF-8.
//!
//! In such a name, each stray byte stands as a character of Unicode's last private plane, and is
//! written back as it came.

use std::borrow::Cow;
use std::ffi::CStr;
use std::ptr;

use rdkafka::Message;
use rdkafka::bindings::{rd_kafka_header_add, rd_kafka_header_get_all};
use rdkafka::message::{BorrowedMessage, Headers, OwnedHeaders};

/// The character that stands for the byte 0.
const FIRST_STAND_IN: u32 = 0x10_FE00;

/// Gives each header's name and value to `take`, in order.
pub(crate) fn read(record: &BorrowedMessage<'_>, mut take: impl FnMut(String, Option<&[u8]>)) {
    let Some(headers) = record.headers() else { return };
    for index in 0..headers.count() {
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: a `&BorrowedHeaders` points at librdkafka's list, which lives as long as `record`. With
        // an index in range, the call gives a terminated name, and `size` bytes of value or a null pointer.
        let (name, value) = unsafe {
            rd_kafka_header_get_all(ptr::from_ref(headers).cast(), index, &mut name, &mut value, &mut size);
            (CStr::from_ptr(name), (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), size)))
        };
        take(name_as_text(name.to_bytes()), value);
    }
}

pub(crate) fn write<'a>(pairs: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>) -> OwnedHeaders {
    let headers = OwnedHeaders::new();
    for (name, value) in pairs {
        let name = name_as_bytes(name);
        let (value, size) = value.map_or((ptr::null(), 0), |value| (value.as_ptr(), value.len()));
        let list = ptr::from_ref(headers.as_borrowed()).cast_mut().cast();
        // SAFETY: nothing else has the list, and the call copies the name and the value within their sizes.
        unsafe { rd_kafka_header_add(list, name.as_ptr().cast(), name.len() as isize, value.cast(), size as isize) };
    }
    headers
}

fn name_as_text(name: &[u8]) -> String {
    match str::from_utf8(name) {
        Ok(text) if text.chars().all(|c| byte_behind(c).is_none()) => text.to_owned(),
        _ => name.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { stand_in(byte) }).collect(),
    }
}

fn name_as_bytes(name: &str) -> Cow<'_, [u8]> {
    let is_escaped = name.chars().any(|c| byte_behind(c).is_some());
    let unescaped = || name.chars().map(|c| if c.is_ascii() { Some(c as u8) } else { byte_behind(c) }).collect();
    is_escaped.then(unescaped).flatten().map_or(Cow::Borrowed(name.as_bytes()), Cow::Owned)
}

fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST_STAND_IN + u32::from(byte)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn byte_behind(c: char) -> Option<u8> {
    u32::from(c).checked_sub(FIRST_STAND_IN)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_is_written_back_as_it_came() {
        for name in [&b"plain"[..], b"", "é".as_bytes(), b"a\xFF\xC3", "\u{10FEFF}é".as_bytes()] {
            assert_eq!(name_as_bytes(&name_as_text(name)), name);
        }
    }
}
