//! What processes that share a file may not do at the same time.
//!
//! Each lock is a file beside the database. Closing a second handle on the database itself would
//! drop SQLite's own locks.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::fault::{Fault, read_only};
use crate::{Embedded, file};
use backstop_driver::{Error, Result, private_files};

/// A killed process's lock can outlast it for a moment, in a child that it was starting.
const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// Keeps other processes from changing dead letters, until it is dropped.
pub(crate) struct Lock {
    _file: Option<File>,
}

/// Proof that this process may receive messages.
pub(crate) struct ConsumerLock {
    _file: File,
    alone: bool,
}

impl Embedded {
    /// Makes this process one of the file's consumers, until the file is closed. The first receive or
    /// skip does so too, but this can refuse before any work has begun.
    ///
    /// One that skips waits must be the only consumer: moving the clock would end the others' leases.
    pub fn join_consumers(&self, skips_waits: bool) -> Result<()> {
        let mut held = self.0.consumer_lock.lock();
        if held.as_ref().is_some_and(|lock| lock.alone || !skips_waits) {
            return Ok(());
        }
        let Some(file) = self.lock_file("-consumers")? else { return Ok(()) };
        let was_consumer = held.take().is_some();
        let try_lock = if skips_waits { File::try_lock } else { File::try_lock_shared };
        for _ in 0..TRIES {
            if !is_taken(try_lock(&file)) {
                *held = Some(ConsumerLock { _file: file, alone: skips_waits });
                return Ok(());
            }
            std::thread::sleep(PAUSE);
        }
        if was_consumer && !is_taken(file.try_lock_shared()) {
            *held = Some(ConsumerLock { _file: file, alone: false });
        }
        Err(Error::Invalid(format!(
            "another process is running messages from {}, and --skip-waits needs the file to itself; \
             wait for that process to end, or use another file",
            self.path()
        )))
    }

    pub(crate) fn lock_changes(&self) -> Result<Lock> {
        let file = self.lock_file("-lock")?;
        if file.as_ref().is_some_and(|file| is_taken(file.try_lock())) {
            return Err(Error::Invalid(format!("another process is changing the dead letters of {}", self.path())));
        }
        Ok(Lock { _file: file })
    }

    /// None for a database in memory, which no other process can reach.
    fn lock_file(&self, suffix: &str) -> Result<Option<File>> {
        let database = self.path();
        if database.is_empty() {
            return Ok(None);
        }
        if self.0.connection.lock().is_readonly(rusqlite::MAIN_DB).map_err(Fault::from)? {
            return Err(read_only());
        }
        let path = file::beside(Path::new(&database), suffix);
        let file = private_files::open_or_create(&path)
            .map_err(|error| Error::Invalid(format!("cannot use {}: {error}", path.display())))?;
        // Whoever shares the database must be able to lock it. Only the lock's owner can grant that.
        std::fs::metadata(&database).and_then(|shared| file.set_permissions(shared.permissions())).ok();
        Ok(Some(file))
    }
}

fn is_taken(attempt: Result<(), TryLockError>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}
