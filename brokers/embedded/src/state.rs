//! The embedded file as a [`Store`].

use async_trait::async_trait;
use backstop_engine::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use crate::fault::Sql;
use crate::{Embedded, from_sql, to_sql};
use backstop_driver::{Entry, Result, Store};

pub(crate) fn get(db: &Connection, key: &str) -> Sql<Option<String>> {
    Ok(db.prepare_cached("SELECT value FROM state WHERE key = ?")?.query_row([key], |row| row.get(0)).optional()?)
}

pub(crate) fn put(db: &Connection, key: &str, value: &str, expires: Option<Timestamp>) -> Sql<()> {
    db.prepare_cached("REPLACE INTO state VALUES (?, ?, ?)")?.execute(params![key, value, expires.map(to_sql)])?;
    Ok(())
}

fn remove(db: &Connection, key: &str) -> Sql<()> {
    db.prepare_cached("DELETE FROM state WHERE key = ?")?.execute([key])?;
    Ok(())
}

pub(crate) fn put_new(
    db: &Connection,
    key: &str,
    value: &str,
    expires: Timestamp,
    now: Timestamp,
) -> Sql<Option<Entry>> {
    db.prepare_cached("DELETE FROM state WHERE expires <= ?")?.execute([to_sql(now)])?;
    let mut query = db.prepare_cached("SELECT value, expires FROM state WHERE key = ?")?;
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Entry { value: row.get(0)?, expires: from_sql(row.get::<_, Option<_>>(1)?.unwrap_or(i64::MAX)) })
    };
    let standing = query.query_row([key], read).optional()?;
    if standing.is_none() {
        put(db, key, value, Some(expires))?;
    }
    Ok(standing)
}

#[async_trait]
impl Store for Embedded {
    async fn get(&self, key: &str) -> Result<Option<String>> {
        self.read(|db, _| get(db, key))
    }

    async fn put(&self, key: &str, value: &str, expires: Option<Timestamp>) -> Result<()> {
        self.write(|db, _| put(db, key, value, expires))
    }

    async fn put_new(&self, key: &str, value: &str, expires: Timestamp, now: Timestamp) -> Result<Option<Entry>> {
        self.write(|db, _| put_new(db, key, value, expires, now))
    }

    async fn compare_and_swap(
        &self,
        key: &str,
        expected: Option<&str>,
        new: Option<&str>,
        expires: Option<Timestamp>,
    ) -> Result<bool> {
        self.write(|db, _| {
            let matches = get(db, key)?.as_deref() == expected;
            match new {
                _ if !matches => {}
                Some(new) => put(db, key, new, expires)?,
                None => remove(db, key)?,
            }
            Ok(matches)
        })
    }

    async fn remove(&self, key: &str) -> Result<()> {
        self.write(|db, _| remove(db, key))
    }
}
