//! Opens the SQLite file: privately, and only for reading if it cannot be written.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{AccessFlags, access};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, MAIN_DB, OpenFlags, TransactionBehavior};

use crate::contents::{FIRST_VERSION, LATEST_VERSION};
use crate::fault::Sql;
use backstop_driver::{Error, Result, private_files};

/// "BKST", which marks a SQLite file as ours.
const APPLICATION_ID: i32 = 0x424B_5354;

/// Makes an empty file unless there is one. SQLite gives its `-wal` and `-shm` files the same mode.
pub(crate) fn create(path: &Path) -> Result<()> {
    match private_files::create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(Error::Invalid(error.to_string())),
        _ => Ok(()),
    }
}

pub(crate) fn connect(path: &Path) -> Sql<Connection> {
    let path = path.canonicalize().map_err(|error| Error::Invalid(error.to_string()))?;
    let (log, index) = (beside(&path, "-wal"), beside(&path, "-shm"));
    let is_writable = |path: &Path| access(path, AccessFlags::W_OK).is_ok();
    let can_change = is_writable(&path) && path.parent().is_some_and(is_writable);
    if !can_change && !log.exists() {
        // With no log, nobody has it open. Any other way of reading would have to make one.
        let uri = format!("file:{}?immutable=1", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        return prepare(Connection::open_with_flags(
            uri,
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
        )?);
    }
    let connection =
        prepare(Connection::open_with_flags(&path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?)?;
    // Only now is it known to be ours.
    for part in [path, log, index] {
        private_files::withdraw_from_everyone(&part);
    }
    Ok(connection)
}

/// Checks that the database is ours, or makes an empty one so.
pub(crate) fn prepare(mut connection: Connection) -> Sql<Connection> {
    connection.busy_timeout(Duration::from_mins(1))?;
    connection.set_prepared_statement_cache_capacity(32);
    let read_only = connection.is_readonly(MAIN_DB)?;
    let behavior = if read_only { TransactionBehavior::Deferred } else { TransactionBehavior::Immediate };
    let setup = connection.transaction_with_behavior(behavior)?;
    let number = |query: &str| setup.query_row(query, [], |row| row.get::<_, i32>(0));
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FIRST_VERSION..=LATEST_VERSION) => {}
        (APPLICATION_ID, version) => {
            return Err(Error::Invalid(format!("it has format version {version}; upgrade Backstop")).into());
        }
        (0, 0) if number("SELECT count(*) FROM sqlite_schema")? == 0 => {
            setup.execute_batch(include_str!("schema.sql"))?;
            setup.pragma_update(None, "application_id", APPLICATION_ID)?;
            setup.pragma_update(None, "user_version", FIRST_VERSION)?;
        }
        _ => return Err(Error::Invalid("it is another program's database; choose another file".into()).into()),
    }
    setup.commit()?;
    if !read_only {
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
    }
    // In KiB. A batch of FIFO groups touches index pages all over a deep queue.
    connection.pragma_update(None, "cache_size", -16_384)?;
    Ok(connection)
}

/// The file whose name is the database's with `suffix` added.
pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
