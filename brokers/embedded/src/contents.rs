//! How a message's content is kept in the `contents` table. This is a stored format.
//!
//! Version 1 holds text. Version 2 adds the column `extras`, bodies that are blobs, and attributes that
//! are lists or null. A file stays at version 1, which earlier releases can open, until a message needs more.

use backstop_driver::Error;
use backstop_engine::{Attributes, Body, Content, Outgoing, Timestamp};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, ToSql, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault::Sql;
use crate::to_sql;

pub(crate) const FIRST_VERSION: i32 = 1;
pub(crate) const LATEST_VERSION: i32 = 2;

/// What version 1 has no column for.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    null_body: bool,
    key: Option<Body>,
    properties: Attributes,
}

pub(crate) fn insert(db: &Connection, seq: i64, message: &Outgoing, now: Timestamp) -> Sql<()> {
    let content = &message.content;
    let attributes = (!content.attributes.is_empty()).then(|| to_json(&content.attributes)).transpose()?;
    let (text, bytes) = (content.body.as_text(), content.body.as_bytes());
    let body: &dyn ToSql = if text.is_some() { &text } else { &bytes };
    let id = format!("{:032x}", fastrand::u128(..));
    let sql = "INSERT INTO contents (seq, id, sent_at, deduplication_id, group_id, trace, attributes, body)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    let values =
        params![seq, id, to_sql(now), message.deduplication_id, content.group, content.trace, attributes, body];
    db.prepare_cached(sql)?.execute(values)?;
    if content.is_plain() {
        return Ok(());
    }
    migrate(db)?;
    let extras =
        Extras { null_body: content.body.is_null(), key: content.key.clone(), properties: content.properties.clone() };
    db.prepare_cached("UPDATE contents SET extras = ? WHERE seq = ?")?.execute(params![to_json(&extras)?, seq])?;
    Ok(())
}

/// It is part of the caller's transaction, and rewrites no row.
fn migrate(db: &Connection) -> Sql<()> {
    if db.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? == FIRST_VERSION {
        db.execute("ALTER TABLE contents ADD COLUMN extras TEXT", [])?;
        db.pragma_update(None, "user_version", LATEST_VERSION)?;
    }
    Ok(())
}

/// Reads the columns from `group_id` to the end of the table, which start at `first` in `row`.
pub(crate) fn read(row: &Row<'_>, first: usize) -> rusqlite::Result<Content> {
    let [group, trace, attributes, body, extras] = std::array::from_fn(|place| first + place);
    let has_extras = extras < row.as_ref().column_count();
    let Extras { null_body, key, properties } = if has_extras { from_json(row, extras)? } else { Extras::default() };
    let body = match row.get_ref(body)? {
        _ if null_body => Body::NULL,
        ValueRef::Blob(bytes) => bytes.to_vec().into(),
        // Text that is not UTF-8 has been damaged.
        text => text.as_str()?.into(),
    };
    let attributes = from_json(row, attributes)?;
    Ok(Content { body, attributes, group: row.get(group)?, trace: row.get(trace)?, key, properties })
}

fn to_json(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|error| Error::Invalid(error.to_string()))
}

fn from_json<T: DeserializeOwned + Default>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    let Some(json) = row.get_ref(column)?.as_str_or_null()? else { return Ok(T::default()) };
    serde_json::from_str(json)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, error.into()))
}
