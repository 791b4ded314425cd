//! Finds the rules that list a value.
//!
//! The index is a sorted array of little-endian `u64`: 48 bits of a value's hash above a rule's number.

/// Stands for a rule's number where a longer phrase begins with these words.
pub(crate) const PHRASE_GOES_ON: u16 = u16::MAX;

/// The hash of a value in a column, or of the first words of a phrase: FNV-1a.
#[derive(Clone, Copy)]
pub(crate) struct Key(u64);

impl Key {
    const OFFSET: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    /// FNV leaves the last byte out of the top bits; this odd multiplier spreads it there.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

    pub(crate) fn of_column(column: usize) -> Self {
        Self((Self::OFFSET ^ column as u64).wrapping_mul(Self::SPREAD))
    }

    pub(crate) fn then(self, text: &str, ignore_case: bool) -> Self {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(Self::PRIME);
        let hash = if ignore_case {
            text.bytes().map(|byte| byte.to_ascii_lowercase()).fold(self.0, step)
        } else {
            text.bytes().fold(self.0, step)
        };
        // UTF-8 never holds this byte, so it ends a word.
        Self(step(hash, 0xff))
    }

    pub(crate) fn entry(self, rule: u16) -> u64 {
        (self.0.wrapping_mul(Self::SPREAD) & !0xffff) | u64::from(rule)
    }

    /// The rule numbers listed under this key.
    pub(crate) fn rules_in(self, index: &[u8]) -> impl Iterator<Item = u16> {
        let (entries, _) = index.as_chunks::<8>();
        let lowest = self.entry(0);
        let start = entries.partition_point(|entry| u64::from_le_bytes(*entry) < lowest);
        entries[start..].iter().map_while(move |entry| u16::try_from(u64::from_le_bytes(*entry) - lowest).ok())
    }
}
