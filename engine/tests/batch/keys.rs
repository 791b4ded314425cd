//! Calls that end while their group's parked key is being stored.

use backstop_engine::*;

use crate::rig::{Rig, delivery};

/// The replay of `a1`, `a2` and `a3`, in which `a1` is being stored as finished and `a2` is running.
fn replay() -> (Rig, Batch, Job) {
    let mut rig = Rig::default();
    rig.make_fifo();
    rig.settings.order = Order::ParkKey;
    let mut batch = rig.batch(vec![delivery("a1"), delivery("a2")]);
    batch.read_key("a".into(), Some(waiting_for(&["a1", "a2", "a3"])));
    let first = rig.call(&mut batch).remove(0);
    rig.end(&mut batch, &first, Ending::Succeeded);
    let second = rig.call(&mut batch).remove(0);
    assert!(batch.take_settled(rig.tracker()).is_empty(), "a success stays in hand until its key is stored");
    assert_eq!(batch.changed_keys(), [("a".into(), vec![KeyChange::Finish("a1".into())])]);
    (rig, batch, second)
}

fn waiting_for(ids: &[&str]) -> ParkedKey {
    let mut key = ParkedKey::default();
    ids.iter().for_each(|id| key.apply(&KeyChange::Park((*id).into())));
    key
}

#[test]
fn a_success_during_the_write_is_stored_by_the_next() {
    let (mut rig, mut batch, second) = replay();
    rig.end(&mut batch, &second, Ending::Succeeded);
    batch.read_key("a".into(), Some(waiting_for(&["a2", "a3"])));
    assert_eq!(batch.changed_keys(), [("a".into(), vec![KeyChange::Finish("a2".into())])]);
}

#[test]
fn a_success_after_a_failed_write_stays_on_the_queue() {
    let (mut rig, mut batch, second) = replay();
    batch.keys_not_stored(&[("a".into(), "no answer".into())].into());
    rig.end(&mut batch, &second, Ending::Succeeded);
    let released: Vec<_> = batch.finish(rig.tracker()).iter().map(|decision| decision.outcome.releases()).collect();
    assert_eq!(released, [false, false]);
}
