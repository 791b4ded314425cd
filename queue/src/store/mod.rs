//! The state that idempotency and `park-key` share between instances.

mod dynamo;
mod parked_keys;

use async_trait::async_trait;
use backstop_engine::Timestamp;

pub use self::dynamo::DynamoStore;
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

    /// Moves a key's expiry, if it still holds `value`.
    async fn renew(&self, key: &str, value: &str, expires: Timestamp) -> Result<()>;

    /// Removes a key, if it holds `only_if` or that is None.
    async fn remove(&self, key: &str, only_if: Option<&str>) -> Result<()>;
}
