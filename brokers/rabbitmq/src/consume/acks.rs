//! Gathers a channel's acknowledgements into as few frames as is safe.

use std::collections::BTreeSet;

/// Delivery tags count up from 1 on each channel.
#[derive(Default)]
pub(crate) struct Acks {
    /// Every tag up to this has arrived. One acknowledgement of many must not cover a message that has not.
    arrived_through: u64,
    arrived_early: BTreeSet<u64>,
    unfinished: BTreeSet<u64>,
    finished: Vec<u64>,
}

/// A tag, and whether it stands for all before it too.
pub(crate) type Ack = (u64, bool);

impl Acks {
    pub(crate) fn arrived(&mut self, tag: u64) {
        self.unfinished.insert(tag);
        self.arrived_early.insert(tag);
        while self.arrived_early.remove(&(self.arrived_through + 1)) {
            self.arrived_through += 1;
        }
    }

    /// A second acknowledgement would close the channel, so a repeat is ignored.
    pub(crate) fn finish(&mut self, tag: u64) {
        if self.unfinished.remove(&tag) {
            self.finished.push(tag);
        }
    }

    pub(crate) fn unfinished(&self) -> usize {
        self.unfinished.len()
    }

    /// What to send now, in this order.
    pub(crate) fn take(&mut self) -> Vec<Ack> {
        let covered = self.unfinished.first().map_or(u64::MAX, |first| first - 1).min(self.arrived_through);
        let together = self.finished.iter().copied().filter(|tag| *tag <= covered).max();
        let singly = self.finished.drain(..).filter(|tag| *tag > covered).map(|tag| (tag, false));
        together.map(|tag| (tag, true)).into_iter().chain(singly).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_finished_are_acknowledged_in_any_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut acks, mut on_broker) = (Acks::default(), BTreeSet::from_iter(1..=30));
            let (mut coming, mut held) = (Vec::from_iter((1..=30).rev()), Vec::new());
            while !coming.is_empty() || !held.is_empty() {
                if !coming.is_empty() && random.bool() {
                    held.push(coming.remove(random.usize(coming.len().saturating_sub(3)..coming.len())));
                    acks.arrived(held[held.len() - 1]);
                } else if !held.is_empty() {
                    acks.finish(held.swap_remove(random.usize(..held.len())));
                }
                if held.is_empty() || random.bool() {
                    for (tag, multiple) in acks.take() {
                        assert!(on_broker.remove(&tag), "{tag} was acknowledged twice");
                        on_broker.retain(|other| !multiple || *other > tag);
                    }
                    assert_eq!(on_broker, coming.iter().chain(&held).copied().collect());
                }
            }
        }
    }
}
