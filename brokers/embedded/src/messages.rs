//! What sending, receiving, hiding and deleting do to the tables.

use std::time::Duration;

use backstop_engine::{Delivery, Outgoing, Timestamp};
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::fault::Sql;
use crate::queues::Queue;
use crate::{LIMITS, contents, from_sql, state, to_sql};
use backstop_driver::{Error, Receive, Result};

const DEDUPLICATION_WINDOW: Duration = Duration::from_mins(5);

/// A query for the columns that `read_delivery` reads.
macro_rules! select_deliveries {
    ($condition:literal) => {
        concat!(
            // The last columns differ with the file's version.
            "SELECT receives, first_received_at, line, contents.* FROM messages JOIN contents USING (seq) WHERE ",
            $condition
        )
    };
}

/// Some of a queue's messages, in order.
#[derive(Default)]
pub(crate) struct Page {
    /// Those that could be read. Their receipts serve to delete them.
    pub(crate) deliveries: Vec<Delivery>,
    /// How many were passed over, because their stored bytes are damaged.
    pub(crate) damaged: u64,
    /// Where the next page starts.
    pub(crate) cursor: u64,
}

impl Page {
    pub(crate) fn is_end(&self) -> bool {
        self.deliveries.is_empty() && self.damaged == 0
    }
}

/// One queue, within one transaction.
pub(crate) struct Messages<'a> {
    db: &'a Connection,
    queue: Queue,
    now: Timestamp,
}

/// A message's place on its queue.
struct Place {
    seq: i64,
    line: Option<String>,
    visible_at: Timestamp,
    receives: u32,
}

impl Place {
    fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { seq: row.get(0)?, line: row.get(1)?, visible_at: from_sql(row.get(2)?), receives: row.get(3)? })
    }
}

impl<'a> Messages<'a> {
    pub(crate) fn of(db: &'a Connection, queue: &str, now: Timestamp) -> Sql<Self> {
        Ok(Self { db, queue: Queue::find(db, queue)?, now })
    }

    /// The outer error is the database's, and the inner one is the message's own fault.
    pub(crate) fn send(&self, message: &Outgoing) -> Sql<Result<()>> {
        let Outgoing { content, deduplication_id, delay } = message;
        let fault = match self.queue.fifo {
            true if content.group.is_none() => Some("a FIFO queue needs a group".into()),
            true if !delay.is_zero() => Some("a FIFO queue takes no delay".into()),
            _ if *delay > LIMITS.delay => Some("the delay is over 15 minutes".into()),
            _ => LIMITS.check(content).err(),
        };
        if let Some(fault) = fault {
            return Ok(Err(Error::Invalid(fault)));
        }
        if let Some(id) = deduplication_id.as_ref().filter(|_| self.queue.fifo) {
            let key = format!("sent#{}#{id}", self.queue.name);
            if state::put_new(self.db, &key, "", self.now + DEDUPLICATION_WINDOW, self.now)?.is_some() {
                return Ok(Ok(()));
            }
        }
        let line = content.group.as_deref().filter(|_| self.queue.fifo);
        let seq = self.append(self.queue.id, line, self.now + *delay, 0)?;
        contents::insert(self.db, seq, message, self.now)?;
        Ok(Ok(()))
    }

    fn append(&self, queue: i64, line: Option<&str>, visible_at: Timestamp, receives: u32) -> Sql<i64> {
        let sql = "INSERT INTO messages (queue, line, first, visible_at, receives) VALUES (?1, ?2, ?3, ?4, ?5)";
        let first = match line {
            Some(line) => !self
                .db
                .prepare_cached("SELECT 1 FROM messages WHERE queue = ? AND line = ?")?
                .exists(params![queue, line])?,
            None => true,
        };
        Ok(self.db.prepare_cached(sql)?.insert(params![queue, line, first, to_sql(visible_at), receives])?)
    }

    pub(crate) fn receive(&self, how: Receive) -> Sql<Vec<Delivery>> {
        let sql = "SELECT seq, line, visible_at, receives FROM messages
                   WHERE queue = ? AND first AND visible_at <= ? ORDER BY visible_at, seq LIMIT ?";
        let most = how.max.min(LIMITS.batch_entries);
        let (mut deliveries, mut bytes) = (Vec::new(), 0);
        // Go round again only if all that was due had to be moved to the dead-letter queue.
        while deliveries.is_empty() {
            let mut query = self.db.prepare_cached(sql)?;
            let due = query
                .query_map([self.queue.id, to_sql(self.now), most as i64], Place::read)?
                .collect::<Result<Vec<_>, _>>()?;
            if due.is_empty() {
                break;
            }
            for first in due {
                let mut next = Some(first);
                while let Some(place) = next.filter(|place| place.visible_at <= self.now) {
                    if deliveries.len() == most || bytes >= LIMITS.batch_bytes {
                        return Ok(deliveries);
                    }
                    next = self.behind(&place)?;
                    match &self.queue.dead_letters {
                        Some((target, _)) if place.receives >= self.queue.max_receives => {
                            self.move_to(*target, &place)?
                        }
                        _ => match self.deliver(&place, how.visibility)? {
                            Some(delivery) => {
                                bytes += delivery.content.size();
                                deliveries.push(delivery);
                            }
                            None => self.set_aside(&place)?,
                        },
                    }
                }
            }
        }
        Ok(deliveries)
    }

    fn behind(&self, place: &Place) -> Sql<Option<Place>> {
        let Some(line) = &place.line else { return Ok(None) };
        let sql = "SELECT seq, line, visible_at, receives FROM messages WHERE queue = ? AND line = ? AND seq > ? ORDER BY seq LIMIT 1";
        Ok(self.db.prepare_cached(sql)?.query_row(params![self.queue.id, line, place.seq], Place::read).optional()?)
    }

    /// None if the message is damaged.
    fn deliver(&self, place: &Place, visibility: Duration) -> Sql<Option<Delivery>> {
        let sql = "UPDATE messages SET visible_at = ?, receives = receives + 1,
                   first_received_at = coalesce(first_received_at, ?) WHERE seq = ?";
        self.db.prepare_cached(sql)?.execute([to_sql(self.now + visibility), to_sql(self.now), place.seq])?;
        let mut query = self.db.prepare_cached(select_deliveries!("seq = ?"))?;
        let mut rows = query.query([place.seq])?;
        Ok(rows.next()?.and_then(|row| read_delivery(row).ok()))
    }

    /// Gets a damaged message out of the others' way, with its bytes as they are.
    fn set_aside(&self, place: &Place) -> Sql<()> {
        let queue = &self.queue.name;
        tracing::error!(event = "message_damaged", queue, "a stored message cannot be read, and was set aside");
        if let Some((target, _)) = self.queue.dead_letters {
            return self.move_to(target, place);
        }
        self.hide_until(place, self.now + LIMITS.hide)
    }

    fn move_to(&self, target: i64, place: &Place) -> Sql<()> {
        self.unlink(place)?;
        let seq = self.append(target, place.line.as_deref(), self.now, place.receives)?;
        let sql = "UPDATE contents SET seq = ?, moved_from = ? WHERE seq = ?";
        self.db.prepare_cached(sql)?.execute(params![seq, self.queue.name, place.seq])?;
        Ok(())
    }

    /// Takes a message out of its queue and gives the next of its line its turn.
    fn unlink(&self, place: &Place) -> Sql<()> {
        self.db.prepare_cached("DELETE FROM messages WHERE seq = ?")?.execute([place.seq])?;
        if let Some(line) = &place.line {
            let sql = "UPDATE messages SET first = 1 WHERE seq = (SELECT min(seq) FROM messages WHERE queue = ? AND line = ?)";
            self.db.prepare_cached(sql)?.execute(params![self.queue.id, line])?;
        }
        Ok(())
    }

    pub(crate) fn hide(&self, receipt: &str, duration: Duration) -> Sql<Result<()>> {
        if duration > LIMITS.hide {
            return Ok(Err(Error::Invalid("a message cannot be hidden for over 12 hours".into())));
        }
        let Some(place) = self.find(receipt)? else { return Ok(Err(stale(receipt))) };
        self.hide_until(&place, self.now + duration).map(Ok)
    }

    fn hide_until(&self, place: &Place, moment: Timestamp) -> Sql<()> {
        let sql = "UPDATE messages SET visible_at = ? WHERE seq = ?";
        self.db.prepare_cached(sql)?.execute([to_sql(moment), place.seq])?;
        Ok(())
    }

    pub(crate) fn delete(&self, receipt: &str) -> Sql<Result<()>> {
        let Some(place) = self.find(receipt)? else { return Ok(Err(stale(receipt))) };
        self.unlink(&place)?;
        self.db.prepare_cached("DELETE FROM contents WHERE seq = ?")?.execute([place.seq])?;
        Ok(Ok(()))
    }

    fn find(&self, receipt: &str) -> Sql<Option<Place>> {
        let Some((Ok(seq), Ok(receives))) = receipt.split_once('.').map(|(seq, count)| (seq.parse(), count.parse()))
        else {
            return Ok(None);
        };
        let sql = "SELECT seq, line, visible_at, receives FROM messages WHERE seq = ? AND receives = ? AND queue = ?";
        Ok(self.db.prepare_cached(sql)?.query_row([seq, receives, self.queue.id], Place::read).optional()?)
    }

    /// Up to one call's worth of messages after the cursor `after`.
    pub(crate) fn page(&self, after: u64) -> Sql<Page> {
        // The `+` keeps SQLite on the primary key, which is already in order.
        let mut query = self.db.prepare_cached(select_deliveries!("+queue = ? AND seq > ? ORDER BY seq LIMIT ?"))?;
        let mut rows = query.query([self.queue.id, after as i64, LIMITS.batch_entries as i64])?;
        let (mut page, mut bytes) = (Page { cursor: after, ..Page::default() }, 0);
        while bytes < LIMITS.batch_bytes
            && let Some(row) = rows.next()?
        {
            page.cursor = row.get::<_, i64>(3)? as u64;
            match read_delivery(row) {
                Ok(delivery) => {
                    bytes += delivery.content.size();
                    page.deliveries.push(delivery);
                }
                Err(_) => page.damaged += 1,
            }
        }
        Ok(page)
    }
}

fn stale(receipt: &str) -> Error {
    Error::Invalid(format!("the receipt {receipt} is stale: the message is gone or was received again"))
}

fn read_delivery(row: &Row<'_>) -> rusqlite::Result<Delivery> {
    let (receive_count, seq): (u32, i64) = (row.get(0)?, row.get(3)?);
    let sent_at = from_sql(row.get(5)?);
    Ok(Delivery {
        id: row.get(4)?,
        receipt: format!("{seq}.{receive_count}"),
        content: contents::read(row, 8)?,
        sent_at,
        first_received_at: row.get::<_, Option<i64>>(1)?.map_or(sent_at, from_sql),
        receive_count,
        deduplication_id: row.get(7)?,
        sequence: row.get_ref(2)?.as_str_or_null()?.map(|_| format!("{seq:020}")),
        moved_from: row.get(6)?,
        ..Delivery::default()
    })
}
