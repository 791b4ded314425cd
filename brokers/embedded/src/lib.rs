//! The embedded queue: SQS's visibility, receive count, redrive and FIFO rules in one SQLite file.

mod broker;
mod browser;
mod contents;
mod fault;
mod file;
mod locks;
mod messages;
mod queues;
mod redate;
mod state;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use backstop_engine::{Limits, Timestamp};
use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};

use self::fault::{Fault, Sql};
use self::locks::ConsumerLock;
pub use self::queues::QueueOptions;
use backstop_driver::{Clock, Error, Result};

/// It holds any broker's messages, and waits as SQS does. A call takes many, since each costs a disk flush.
const LIMITS: Limits = Limits {
    message_bytes: 64 << 20,
    batch_entries: 1000,
    batch_bytes: 16 << 20,
    hide: Duration::from_hours(12),
    delay: Duration::from_mins(15),
    copies: 12,
    ..Limits::NONE
};

/// Queues, and a state [`Store`](backstop_driver::Store), in a SQLite file that several processes may share.
///
/// Each call is one transaction, flushed to disk before it returns. Messages never expire.
/// Calls are short and block the calling thread.
#[derive(Clone)]
pub struct Embedded(Arc<Shared>);

struct Shared {
    connection: Mutex<Connection>,
    skipped_ms: AtomicU64,
    system_clock: Clock,
    consumer_lock: Mutex<Option<ConsumerLock>>,
    /// By queue.
    searched_for_future_at: Mutex<HashMap<String, Instant>>,
}

impl Embedded {
    /// Opens a file, creating it if need be. Only its owner can read it.
    pub fn create(path: &Path) -> Result<Self> {
        file::create(path).map_err(|error| cannot_open(path, &error))?;
        Self::open(path)
    }

    /// Opens a file that exists. One that is read-only can be described and browsed.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Error::NotFound(format!(
                "{} does not exist; `backstop send` or `backstop run` creates it",
                path.display()
            )));
        }
        file::connect(path).map_err(Error::from).and_then(Self::on).map_err(|error| cannot_open(path, &error))
    }

    /// One that lives only in memory, for tests.
    pub fn in_memory() -> Result<Self> {
        Self::on(file::prepare(Connection::open_in_memory().map_err(Fault::from)?)?)
    }

    fn on(connection: Connection) -> Result<Self> {
        let shared = Shared {
            connection: Mutex::new(connection),
            skipped_ms: AtomicU64::new(0),
            system_clock: Clock::default(),
            consumer_lock: Mutex::default(),
            searched_for_future_at: Mutex::default(),
        };
        let embedded = Self(Arc::new(shared));
        embedded.read(|_, _| Ok(()))?;
        Ok(embedded)
    }

    /// The file's full path, which is empty if it lives in memory.
    pub fn path(&self) -> String {
        self.0.connection.lock().path().unwrap_or_default().to_owned()
    }

    /// The file's clock: the system's, plus all the waits that were skipped.
    pub fn clock(&self) -> Clock {
        let embedded = self.clone();
        Clock::new(move || embedded.now())
    }

    /// Moves the file's clock forward to `moment`. That is refused while it has another consumer.
    pub fn skip_to(&self, moment: Timestamp) -> Result<()> {
        self.join_consumers(true)?;
        self.write(|db, now| {
            Ok(db.execute("UPDATE clock SET skipped = skipped + ?", [moment.since(now).as_millis() as i64])?)
        })?;
        self.read(|_, _| Ok(()))
    }

    fn now(&self) -> Timestamp {
        self.0.system_clock.now() + Duration::from_millis(self.0.skipped_ms.load(Ordering::Relaxed))
    }

    fn read<T>(&self, work: impl FnOnce(&Connection, Timestamp) -> Sql<T>) -> Result<T> {
        Ok(self.transact(TransactionBehavior::Deferred, work)?)
    }

    fn write<T>(&self, work: impl FnOnce(&Connection, Timestamp) -> Sql<T>) -> Result<T> {
        Ok(self.transact(TransactionBehavior::Immediate, work)?)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection, Timestamp) -> Sql<T>,
    ) -> Sql<T> {
        let mut connection = self.0.connection.lock();
        let transaction = connection.transaction_with_behavior(behavior)?;
        // Another process may have skipped a wait.
        let skipped: i64 = transaction.prepare_cached("SELECT skipped FROM clock")?.query_row([], |row| row.get(0))?;
        self.0.skipped_ms.store(skipped as u64, Ordering::Relaxed);
        let result = work(&transaction, self.now())?;
        transaction.commit()?;
        Ok(result)
    }
}

fn cannot_open(path: &Path, error: &Error) -> Error {
    Error::Invalid(format!("cannot open {} as an embedded queue: {error}", path.display()))
}

fn to_sql(moment: Timestamp) -> i64 {
    moment.as_millis() as i64
}

fn from_sql(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis as u64)
}
