//! Guards the first message of an ordered quorum queue against a delivery limit that cannot be seen.
//!
//! A copy would lose the message's place, so once it has come back, a spare is held beside it, and the two are
//! acknowledged together. A spare that turns up without its message stands for one that was dropped, and is parked.

use backstop_driver::{Error, Result, within};
use backstop_engine::Delivery;
use lapin::options::BasicGetOptions;

use super::held::{Move, Place};
use super::moves::SEND_LIMIT;
use super::session::Session;
use crate::error::translate;
use crate::message::returns_of;
use crate::sender::Stamped;
use crate::topology::names::spares_of;
use crate::topology::short;

/// `first` is the message at the head of the source, or None if it is empty. Only its one consumer may ask.
pub(super) async fn review(session: &Session, first: Option<&lapin::message::Delivery>) {
    if session.ordered
        && session.settings.may_have_unseen_limit()
        && let Err(problem) = within(SEND_LIMIT, &session.queue, replace_spares(session, first)).await
    {
        tracing::warn!(event = "move_failed", queue = session.queue, %problem, "the first message has no spare copy");
    }
}

async fn replace_spares(session: &Session, first: Option<&lapin::message::Delivery>) -> Result<()> {
    let queue = spares_of(&session.queue);
    let mut old_spares = Vec::new();
    if session.sender.topology.count_if_there(&queue).await?.is_some() {
        while let Some(spare) = take(session, &queue).await? {
            old_spares.push(spare);
        }
    }
    let returned = first.filter(|first| returns_of(first) > 0);
    let returned = returned.map(|first| (session.read(first.data.clone(), first, &session.queue), first.delivery_tag));
    if let Some(((delivery, stamp), tag)) = &returned {
        session.sender.topology.make_lasting(&session.queue, &queue).await?;
        let spare = Stamped { content: &delivery.content, stamp: stamp.clone() };
        session.sender.publish_for(&session.queue, &[&spare], |_| queue.clone()).await?.remove(0)?;
        let taken = take(session, &queue).await?;
        let (_, spare_tag) = taken.ok_or_else(|| Error::Unavailable(format!("another worker is reading {queue}")))?;
        session.held.lock().spare = Some((*tag, spare_tag));
    }

    let mut held = session.held.lock();
    for (delivery, tag) in old_spares {
        match returned.as_ref().is_some_and(|((first, _), _)| first.content == delivery.content) {
            true => held.finish(tag),
            false => held.moves.push(Move { delivery, tag, to: Place::DeadLetters }),
        }
    }
    session.chores.notify_one();
    session.moves.notify_one();
    Ok(())
}

/// The next spare and its delivery tag, unacknowledged.
async fn take(session: &Session, queue: &str) -> Result<Option<(Delivery, u64)>> {
    let found = session.channel.basic_get(short(queue)?, BasicGetOptions::default()).await.map_err(translate)?;
    let Some(spare) = found.map(|found| found.delivery) else { return Ok(None) };
    let tag = spare.delivery_tag;
    session.held.lock().acks.arrived(tag);
    Ok(Some((session.read(spare.data.clone(), &spare, queue).0, tag)))
}
