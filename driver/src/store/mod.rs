//! The state that idempotency and `park-key` share between instances.

mod memory;
mod parked_keys;

use async_trait::async_trait;
use backstop_engine::Timestamp;

pub use self::memory::MemoryStore;
pub use self::parked_keys::ParkedKeys;
use crate::Result;

/// A stored value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The value.
    pub value: String,
    /// When it stops counting.
    pub expires: Timestamp,
}

/// Strongly consistent text values by key.
#[async_trait]
pub trait Store: Send + Sync {
    /// Reads a value, expired or not.
    async fn get(&self, key: &str) -> Result<Option<String>>;

    /// Writes a value.
    async fn put(&self, key: &str, value: &str, expires: Option<Timestamp>) -> Result<()>;

    /// Writes a value unless one is there that has not expired by `now`. Returns that one.
    async fn put_new(&self, key: &str, value: &str, expires: Timestamp, now: Timestamp) -> Result<Option<Entry>>;

    /// Writes `new` only if [`get`](Self::get) would give `expected`, and returns whether it did.
    /// None stands for no value, on either side.
    ///
    /// A request that the client repeats can meet its own write and give false. So after false, read
    /// the value again before taking the change to be unmade.
    ///
    /// ```
    /// # use backstop_driver::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
    /// let store = MemoryStore::default();
    /// assert!(store.compare_and_swap("count", None, Some("1"), None).await?);
    /// assert!(!store.compare_and_swap("count", None, Some("1"), None).await?);
    /// assert!(store.compare_and_swap("count", Some("1"), Some("2"), None).await?);
    /// # Ok(()) }
    /// ```
    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        new: Option<&str>,
        expires: Option<Timestamp>,
    ) -> Result<bool>;

    /// Removes a key, whatever it holds.
    async fn remove(&self, key: &str) -> Result<()>;
}
