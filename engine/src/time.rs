//! Wall-clock instants, and durations as people write them.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A wall-clock instant. Monotonic clocks will not do: they stop while Lambda is frozen.
///
/// Arithmetic saturates, because timestamps also come from untrusted messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    /// The last day of the year 9999, beyond which RFC 3339 has no spelling.
    const MAX: u64 = 253_402_128_000_000;

    /// The instant `millis` after 1970-01-01 UTC.
    pub const fn from_millis(millis: u64) -> Self {
        Self(if millis < Self::MAX { millis } else { Self::MAX })
    }

    /// Milliseconds since 1970-01-01 UTC.
    pub const fn as_millis(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this instant, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

fn millis(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(millis(span)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(millis(span)))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(instant: jiff::Timestamp) -> Self {
        Self::from_millis(u64::try_from(instant.as_millisecond()).unwrap_or(0))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let instant = jiff::Timestamp::from_millisecond(self.0 as i64).map_err(|_| fmt::Error)?;
        write!(f, "{instant:.3}")
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        jiff::Timestamp::deserialize(deserializer).map(Self::from)
    }
}

/// Reads `90s`, `5 min` or `1H 30M`. A bare number is refused: it could be seconds or milliseconds.
///
/// ```
/// assert_eq!(backstop_engine::parse_duration("1h 30m").unwrap().as_secs(), 5400);
/// ```
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // Lower case first, or `5M` would be five months.
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|error| format!("{error}; write a number and a unit, such as 30s, 5m or 2h"))
}

/// Writes a duration for people, in its two largest units.
///
/// ```
/// let span = std::time::Duration::from_millis(3_725_250);
/// assert_eq!(backstop_engine::format_duration(span), "1h 2m");
/// ```
pub fn format_duration(span: Duration) -> String {
    let unit = match span.as_secs() {
        0 => 1,
        1..3600 => 1000,
        3600..86_400 => 60_000,
        _ => 3_600_000,
    };
    let rounded = Duration::from_millis(millis(span).saturating_add(unit / 2) / unit * unit);
    humantime::format_duration(rounded).to_string()
}
