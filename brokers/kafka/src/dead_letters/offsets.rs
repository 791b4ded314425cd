//! A set of one partition's offsets.

use std::collections::BTreeMap;
use std::ops::Range;

/// Kept as ranges that neither touch nor overlap: each start, with its end.
#[derive(Clone, Debug, Default)]
pub(super) struct Offsets(BTreeMap<i64, i64>);

impl Offsets {
    pub(super) fn add(&mut self, mut range: Range<i64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back().filter(|(_, end)| **end >= range.start)
        {
            self.0.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.0.insert(range.start, range.end);
    }

    /// `offset`, or else the next that is not in the set.
    pub(super) fn first_absent_from(&self, offset: i64) -> i64 {
        self.0.range(..=offset).next_back().map_or(offset, |(_, end)| offset.max(*end))
    }

    pub(super) fn count_absent(&self, within: &Range<i64>) -> u64 {
        let overlap = |(start, end): (i64, i64)| (end.min(within.end) - start.max(within.start)).max(0);
        (within.end - within.start - self.ranges().map(overlap).sum::<i64>()).max(0) as u64
    }

    /// Each start, and the offset after its range.
    pub(super) fn ranges(&self) -> impl Iterator<Item = (i64, i64)> {
        self.0.iter().map(|(start, end)| (*start, *end))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Offsets;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let (mut offsets, mut plain) = (Offsets::default(), BTreeSet::new());
            for _ in 0..12 {
                let start = random.i64(0..50);
                let range = start..start + random.i64(-1..8);
                plain.extend(range.clone());
                offsets.add(range);
                let from = random.i64(0..60);
                assert_eq!(Some(offsets.first_absent_from(from)), (from..).find(|offset| !plain.contains(offset)));
                let absent = (from..from + 20).filter(|offset| !plain.contains(offset)).count();
                assert_eq!(offsets.count_absent(&(from..from + 20)), absent as u64);
            }
        }
    }
}
