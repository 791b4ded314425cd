//! The embedded queue: SQS's visibility, receive count, redrive and FIFO rules in one SQLite file.

mod broker;
mod messages;
mod queues;
mod state;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backstop_engine::{Limits, Timestamp};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

pub use self::queues::QueueOptions;
use crate::{Clock, Error, Result};

/// "BKST", which marks a SQLite file as ours.
const APPLICATION_ID: i32 = 0x424B_5354;
const VERSION: i32 = 1;

/// SQS's limits on a message. A call takes more entries, since each call costs a disk flush.
const LIMITS: Limits = Limits { batch_entries: 1000, batch_bytes: 16 << 20, ..Limits::SQS };

/// Queues, and a state [`Store`](crate::Store), in a SQLite file that several processes may share.
///
/// Each call is one transaction, flushed to disk before it returns. Messages never expire.
/// Calls are short and block the calling thread.
#[derive(Clone)]
pub struct Embedded(Arc<Shared>);

struct Shared {
    connection: Mutex<Connection>,
    skipped_ms: AtomicU64,
    system_clock: Clock,
}

impl Embedded {
    /// Opens a file, creating it if need be.
    pub fn create(path: &Path) -> Result<Self> {
        Self::prepare(Connection::open(path)).map_err(|error| cannot_open(path, &error))
    }

    /// Opens a file that exists.
    pub fn open(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Error::NotFound(format!(
                "{} does not exist; `backstop send` or `backstop run` creates it",
                path.display()
            )));
        }
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
        Self::prepare(Connection::open_with_flags(path, flags)).map_err(|error| cannot_open(path, &error))
    }

    /// One that lives only in memory, for tests.
    pub fn in_memory() -> Result<Self> {
        Self::prepare(Connection::open_in_memory())
    }

    fn prepare(connection: rusqlite::Result<Connection>) -> Result<Self> {
        let mut connection = connection?;
        connection.busy_timeout(Duration::from_mins(1))?;
        connection.set_prepared_statement_cache_capacity(32);
        let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let number = |query: &str| setup.query_row(query, [], |row| row.get::<_, i32>(0));
        match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
            (APPLICATION_ID, VERSION) => {}
            (APPLICATION_ID, version) => {
                return Err(Error::Invalid(format!("it has format version {version}; upgrade Backstop")));
            }
            (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => {
                setup.execute_batch(include_str!("schema.sql"))?;
                setup.pragma_update(None, "application_id", APPLICATION_ID)?;
                setup.pragma_update(None, "user_version", VERSION)?;
            }
            _ => return Err(Error::Invalid("it is another program's database; choose another file".into())),
        }
        setup.commit()?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        // In KiB. A batch of FIFO groups touches index pages all over a deep queue.
        connection.pragma_update(None, "cache_size", -16_384)?;
        let shared = Shared {
            connection: Mutex::new(connection),
            skipped_ms: AtomicU64::new(0),
            system_clock: Clock::default(),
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

    /// Moves the file's clock forward to `moment`.
    pub fn skip_to(&self, moment: Timestamp) -> Result<()> {
        self.write(|db, now| {
            Ok(db.execute("UPDATE clock SET skipped = skipped + ?", [moment.since(now).as_millis() as i64])?)
        })?;
        self.read(|_, _| Ok(()))
    }

    fn now(&self) -> Timestamp {
        self.0.system_clock.now() + Duration::from_millis(self.0.skipped_ms.load(Ordering::Relaxed))
    }

    fn read<T>(&self, work: impl FnOnce(&Connection, Timestamp) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work)
    }

    fn write<T>(&self, work: impl FnOnce(&Connection, Timestamp) -> Result<T>) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work)
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection, Timestamp) -> Result<T>,
    ) -> Result<T> {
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

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

fn to_sql(moment: Timestamp) -> i64 {
    moment.as_millis() as i64
}

fn from_sql(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis as u64)
}
