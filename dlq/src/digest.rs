//! A short hash by which to know something again.

use sha2::{Digest as _, Sha256};

pub(crate) type Digest = [u8; 16];

/// Journals store these, so the method cannot change.
pub(crate) fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let whole = hash.finalize();
    std::array::from_fn(|place| whole[place])
}
