//! The queues of an embedded file and their settings.

use std::time::Duration;

use backstop_engine::{Depth, QueueInfo, Timestamp, Wait};
use rusqlite::{Connection, OptionalExtension, params};

use crate::fault::{Fault, Sql};
use crate::{Embedded, LIMITS, from_sql, to_sql};
use backstop_driver::{Error, Result};

/// How to set up an embedded queue. None keeps what the queue has, or takes SQS's default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueOptions {
    /// Whether it must keep order within a group. A queue cannot gain this later.
    pub fifo: bool,
    /// How long a receive hides a message: 30 s by default.
    pub visibility: Option<Duration>,
    /// Deliveries before it moves a message to its dead-letter queue: 10 by default.
    pub max_receives: Option<u32>,
}

pub(crate) struct Queue {
    pub(crate) id: i64,
    pub(crate) name: String,
    pub(crate) fifo: bool,
    visibility: Duration,
    pub(crate) dead_letters: Option<(i64, String)>,
    pub(crate) max_receives: u32,
}

impl Queue {
    pub(crate) fn find(db: &Connection, name: &str) -> Sql<Self> {
        let sql = "SELECT q.id, q.fifo, q.visibility, q.max_receives, d.id, d.name
                   FROM queues q LEFT JOIN queues d ON d.id = q.dead_letters WHERE q.name = ?";
        let found = db.prepare_cached(sql)?.query_row([name], |row| {
            Ok(Self {
                id: row.get(0)?,
                name: name.to_owned(),
                fifo: row.get(1)?,
                visibility: Duration::from_millis(row.get::<_, u32>(2)?.into()),
                max_receives: row.get(3)?,
                dead_letters: row.get::<_, Option<i64>>(4)?.zip(row.get(5)?),
            })
        });
        match found.optional()? {
            Some(queue) => Ok(queue),
            None => Err(Error::NotFound(format!("the file has no queue {name:?}; it has {:?}", names(db)?)).into()),
        }
    }

    pub(crate) fn describe(self, db: &Connection, now: Timestamp) -> Sql<QueueInfo> {
        // Each half is read from an index.
        let sql = "SELECT count(*), count(*) FILTER (WHERE visible_at > ?2) FROM (
                     SELECT visible_at FROM messages WHERE queue = ?1 AND first UNION ALL
                     SELECT visible_at FROM messages WHERE queue = ?1 AND line IS NOT NULL AND NOT first)";
        let (all, hidden): (i64, i64) = db.query_row(sql, [self.id, to_sql(now)], |row| row.try_into())?;
        Ok(QueueInfo {
            id: self.name,
            fifo: self.fifo,
            visibility: self.visibility,
            retention: Duration::MAX,
            limits: LIMITS,
            wait: Wait::Hide,
            max_receives: self.dead_letters.is_some().then_some(self.max_receives),
            dead_letters: self.dead_letters.map(|(_, target)| target),
            depth: Depth { visible: (all - hidden) as u64, hidden: hidden as u64 },
        })
    }
}

fn names(db: &Connection) -> Sql<Vec<String>> {
    Ok(db.prepare("SELECT name FROM queues ORDER BY id")?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

impl Embedded {
    /// The names of its queues, oldest first. Each is followed by its dead-letter queue.
    pub fn queues(&self) -> Result<Vec<String>> {
        self.read(|db, _| names(db))
    }

    /// Creates the queue `name` and its dead-letter queue `name-dlq`, or updates its settings.
    pub fn ensure_queue(&self, name: &str, options: QueueOptions) -> Result<()> {
        if options.visibility.is_some_and(|span| span > LIMITS.hide) {
            return Err(Error::Invalid("a visibility timeout cannot be over 12 hours".into()));
        }
        let visibility = options.visibility.map(|span| span.as_millis() as i64);
        self.write(|db, _| {
            match Queue::find(db, name) {
                Ok(queue) if options.fifo && !queue.fifo => {
                    return Err(Error::Invalid(format!("{name} was created as a standard queue; use a new file for FIFO")).into());
                }
                Ok(_) => {}
                Err(Fault(Error::NotFound(_))) => {
                    let insert = "INSERT INTO queues (name, fifo, visibility, max_receives) VALUES (?, ?, 30000, 10)";
                    db.execute(insert, params![name, options.fifo])?;
                    db.execute(insert, params![format!("{name}-dlq"), options.fifo])?;
                    db.execute("UPDATE queues SET dead_letters = ? WHERE name = ?", params![db.last_insert_rowid(), name])?;
                }
                Err(error) => return Err(error),
            }
            let update = "UPDATE queues SET visibility = coalesce(?, visibility), max_receives = coalesce(?, max_receives) WHERE name = ?";
            db.execute(update, params![visibility, options.max_receives, name])?;
            Ok(())
        })
    }

    /// When a message can next be received, or None if the queue is empty.
    pub fn next_due(&self, queue: &str) -> Result<Option<Timestamp>> {
        self.redate_future_messages(queue)?;
        self.read(|db, _| {
            let mut query = db.prepare_cached("SELECT min(visible_at) FROM messages WHERE queue = ? AND first")?;
            Ok(query.query_row([Queue::find(db, queue)?.id], |row| row.get::<_, Option<i64>>(0))?.map(from_sql))
        })
    }
}
