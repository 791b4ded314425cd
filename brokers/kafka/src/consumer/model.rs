//! Drives a [`Window`] over a made-up log, through failures, shedding, compaction, handovers and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use backstop_driver::{Hide, Receive};
use backstop_engine::{Content, Delivery, LogPosition, Timestamp};
use fastrand::Rng;

use super::checkpoint::Checkpoint;
use super::window::{Found, PartitionId, Reader, Size, Window};

const PARTITION: PartitionId = PartitionId { topic: 0, number: 0 };
const ROOM: Size = Size { records: 40, bytes: usize::MAX / 2 };
const STUCK_KEY: u8 = 0;

struct Model {
    random: Rng,
    /// Each offset's key.
    log: BTreeMap<i64, Option<u8>>,
    unfinished: BTreeSet<i64>,
    window: Window,
    lead: i64,
    trail: Option<i64>,
    commit: (i64, String),
    now: Timestamp,
    calls: usize,
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (keys, mut offset) = (random.u8(2..12), 0);
        let mut record = |_| {
            offset += random.i64(1..3);
            (offset, (random.u8(..8) > 0).then(|| random.u8(..keys)))
        };
        let log: BTreeMap<_, _> = (0..600).map(&mut record).collect();
        let (unfinished, now) = (log.keys().copied().collect(), Timestamp::from_millis(1_800_000_000_000));
        let (window, commit) = (Window::new(true, ROOM), (0, String::new()));
        let mut model = Self { random, log, unfinished, window, lead: 0, trail: None, commit, now, calls: 0 };
        model.restart();
        model
    }

    fn restart(&mut self) {
        let checkpoint = Checkpoint::decode(self.commit.0, &self.commit.1);
        (self.lead, self.trail) = (checkpoint.through, None);
        self.window.revoke(&[PARTITION]);
        self.window.assign(PARTITION, Some(checkpoint));
    }

    fn commit(&mut self, most_bytes: usize) {
        self.commit = self.window.checkpoints(self.now).remove(0).1.encode(most_bytes);
        assert!(self.unfinished.first().is_none_or(|first| self.commit.0 <= *first), "committed past unfinished work");
    }

    /// Gives the next offset, or None at the end of the log.
    fn read(&mut self, reader: Reader, from: i64) -> Option<i64> {
        let (&offset, key) = self.log.range(from..).next()?;
        let load = || {
            let content = Content { group: key.map(|key| key.to_string()), ..Content::default() };
            (
                Delivery {
                    content,
                    position: Some(LogPosition { offset, ..Default::default() }),
                    ..Default::default()
                },
                None,
            )
        };
        let found = Found { offset, key: key.as_ref().map(std::slice::from_ref), load };
        self.window.read(reader, PARTITION, found, self.now);
        Some(offset + 1)
    }

    fn fill(&mut self) {
        if self.window.is_full() {
            self.window.shed_stuck_keys(self.now);
        }
        self.trail = self.trail.or_else(|| self.window.progress(PARTITION)?.start_sweep());
        for _ in 0..self.random.usize(..20) {
            if self.window.has_room(Reader::Lead, PARTITION, self.now) {
                self.lead = self.read(Reader::Lead, self.lead).unwrap_or(self.lead);
            }
            if let Some(at) = self.trail.filter(|_| self.window.has_room(Reader::Trail, PARTITION, self.now)) {
                match self.read(Reader::Trail, at) {
                    Some(next) => self.trail = Some(next),
                    None => self.window.progress(PARTITION).unwrap().trail_reaches(at),
                }
            }
        }
        self.trail = self.trail.filter(|_| self.window.progress(PARTITION).unwrap().review_sweep());
        assert!(self.window.size().records <= ROOM.records * 5 / 4);
    }

    /// One batch, as the driver runs it.
    fn work(&mut self, key_is_stuck: bool) {
        let how = Receive { max: self.random.usize(1..15), wait: Duration::ZERO, visibility: Duration::from_secs(30) };
        let (mut failed_keys, mut finished) = (BTreeSet::new(), Vec::new());
        for delivery in self.window.take(how, self.now) {
            let offset = delivery.position.unwrap().offset;
            let key: Option<u8> = delivery.content.group.map(|group| group.parse().unwrap());
            let fails = key_is_stuck && key == Some(STUCK_KEY) || self.random.u8(..20) == 0;
            if fails || failed_keys.contains(&key) {
                failed_keys.extend(key.map(Some));
                let hide = Hide { receipt: delivery.receipt, duration: Duration::from_secs(2) };
                self.window.put_back(&hide, self.now).unwrap();
                continue;
            }
            let overtaken = self.unfinished.range(..offset).find(|earlier| key.is_some() && self.log[earlier] == key);
            assert_eq!(overtaken, None, "offset {offset} ran out of order");
            self.unfinished.remove(&offset);
            self.calls += 1;
            finished.push(delivery.receipt);
        }
        finished.iter().for_each(|receipt| self.window.finish(receipt).unwrap());
    }

    fn upset(&mut self) {
        match self.random.u8(..40) {
            0 => self.restart(),
            1 => {
                self.window.wind_down(&[PARTITION], self.now);
                self.commit(4096);
                self.restart();
            }
            // Compaction never takes a log's last record.
            2 if self.unfinished.len() > 1 => {
                let first = self.unfinished.pop_first().unwrap();
                self.log.remove(&first);
            }
            3 => self.commit(60),
            4..12 => self.commit(4096),
            _ => {}
        }
    }

    fn run_until(&mut self, key_is_stuck: bool, upsets: bool, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..20_000 {
            if is_done(self) {
                return;
            }
            self.now = self.now + Duration::from_millis(300);
            self.fill();
            self.work(key_is_stuck);
            if upsets {
                self.upset();
            }
        }
        panic!("these never ran: {:?}", self.unfinished);
    }

    fn only_the_stuck_key_is_left(&self) -> bool {
        self.unfinished.iter().all(|offset| self.log[offset] == Some(STUCK_KEY))
    }
}

#[test]
fn nothing_is_lost_or_reordered_and_a_stuck_key_holds_up_no_other() {
    for seed in 0..100 {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        model.run_until(true, true, Model::only_the_stuck_key_is_left);
        model.run_until(false, true, |model| model.unfinished.is_empty());
        let end = model.log.last_key_value().unwrap().0 + 1;
        model.run_until(false, false, |model| {
            model.window.checkpoints(model.now)[0].1 == Checkpoint { through: end, unfinished: Vec::new() }
        });
    }
}

#[test]
fn a_restart_after_a_commit_repeats_nothing() {
    for seed in 0..30 {
        let mut model = Model::new(seed);
        model.run_until(true, false, Model::only_the_stuck_key_is_left);
        model.commit(4096);
        model.restart();
        model.run_until(false, false, |model| model.unfinished.is_empty());
        assert_eq!(model.calls, model.log.len(), "seed {seed}");
    }
}
