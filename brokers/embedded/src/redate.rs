//! Mends the times of messages that were sent while the system's clock was fast.

use std::time::{Duration, Instant};

use backstop_engine::Timestamp;
use rusqlite::Connection;

use crate::fault::Sql;
use crate::queues::Queue;
use crate::{Embedded, to_sql};
use backstop_driver::Result;

/// The search reads every hidden message, so an idle consumer does not make it at each poll.
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);

impl Embedded {
    /// Treats messages that are dated in the future as sent now. They would otherwise stay hidden
    /// until the clock caught up with them.
    pub(crate) fn redate_future_messages(&self, queue: &str) -> Result<()> {
        {
            let mut searched_at = self.0.searched_for_future_at.lock();
            if searched_at.get(queue).is_some_and(|at| at.elapsed() < SEARCH_INTERVAL) {
                return Ok(());
            }
            searched_at.insert(queue.to_owned(), Instant::now());
        }
        self.write(|db, now| redate(db, Queue::find(db, queue)?.id, now))
    }
}

/// One that has been received is left alone, since it may be running under a lease.
fn redate(db: &Connection, queue: i64, now: Timestamp) -> Sql<()> {
    let values = [queue, to_sql(now)];
    let any = "SELECT 1 FROM messages JOIN contents USING (seq)
               WHERE queue = ?1 AND first AND visible_at > ?2 AND receives = 0 AND sent_at > ?2";
    if !db.prepare_cached(any)?.exists(values)? {
        return Ok(());
    }
    let keep_delays = "UPDATE messages SET visible_at = ?2 + (visible_at - sent_at) FROM contents
                       WHERE contents.seq = messages.seq AND queue = ?1 AND receives = 0 AND sent_at > ?2";
    db.execute(keep_delays, values)?;
    let date_now = "UPDATE contents SET sent_at = ?2
                    WHERE sent_at > ?2 AND seq IN (SELECT seq FROM messages WHERE queue = ?1 AND receives = 0)";
    db.execute(date_now, values)?;
    Ok(())
}
