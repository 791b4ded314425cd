//! What a dead-letter queue holds, in a few lines.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::Duration;

use backstop_engine::Timestamp;
use serde::Serialize;

use crate::{Coverage, DeadLetters, Error, Filter, JudgedCause, Letter, Result};

/// Past these, the rest are counted together, so that odd errors cannot fill the memory.
const MOST_CAUSES: usize = 5000;
const MOST_SOURCES: usize = 100;
const OTHERS: &str = "(others)";

const MOST_BARS: u64 = 12;
/// In seconds. Each divides the next, so that bars can be merged. After these, they double.
const BAR_WIDTHS: [u64; 9] = [1, 10, 60, 300, 900, 3600, 21_600, 86_400, 604_800];

/// The dead letters that match a filter.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The dead-letter queue.
    pub queue: String,
    /// How many messages it says it holds, if its broker can say.
    pub depth: Option<u64>,
    /// How many match.
    pub matched: u64,
    /// How many of those repeat the first id of another.
    pub duplicates: u64,
    /// Largest first.
    pub causes: Vec<CauseCount>,
    /// By the queue that they claim to come from. The empty name stands for none.
    pub sources: BTreeMap<String, u64>,
    /// When they arrived.
    pub arrivals: Histogram,
    /// Seconds until retention deletes the oldest.
    pub expires_in_s: Option<u64>,
    /// How much of the queue was seen.
    pub coverage: Coverage,
}

/// The dead letters of one cause.
#[derive(Clone, Debug, Serialize)]
pub struct CauseCount {
    /// The cause's [id](JudgedCause::id).
    pub id: String,
    /// The cause, with the verdict on the example.
    #[serde(flatten)]
    pub cause: JudgedCause,
    /// How many.
    pub count: u64,
    /// The first arrival.
    pub first_seen: Timestamp,
    /// The last arrival.
    pub last_seen: Timestamp,
    /// The first id of one of them.
    pub example: String,
}

/// Counts in up to twelve equal spans of time.
#[derive(Clone, Debug, Serialize)]
pub struct Histogram {
    /// The length of each span.
    pub width_s: u64,
    /// By the start of each span.
    pub counts: BTreeMap<Timestamp, u64>,
}

impl Histogram {
    fn add(&mut self, at: Timestamp, count: u64) {
        let start = at.as_millis() - at.as_millis() % (self.width_s * 1000);
        *self.counts.entry(Timestamp::from_millis(start)).or_default() += count;
    }

    fn bars(&self) -> u64 {
        let ends = self.counts.first_key_value().zip(self.counts.last_key_value());
        ends.map_or(0, |((first, _), (last, _))| last.since(*first).as_secs() / self.width_s + 1)
    }

    fn fit(&mut self) {
        while self.bars() > MOST_BARS {
            self.width_s = BAR_WIDTHS.into_iter().find(|width| *width > self.width_s).unwrap_or(self.width_s * 2);
            std::mem::take(&mut self.counts).into_iter().for_each(|(at, count)| self.add(at, count));
        }
    }

    fn fill_gaps(&mut self) {
        let first = self.counts.keys().next().copied().unwrap_or_default();
        (0..self.bars()).for_each(|bar| self.add(first + Duration::from_secs(bar * self.width_s), 0));
    }
}

impl DeadLetters {
    /// Groups the dead letters that match `filter`. `progress` is called for each message seen.
    pub async fn summary(&self, filter: &Filter, mut progress: impl FnMut()) -> Result<Summary> {
        let (began, hasher) = (self.now(), RandomState::new());
        let (mut causes, mut sources, mut ids) = (HashMap::new(), BTreeMap::<String, u64>::new(), HashSet::new());
        let mut arrivals = Histogram { width_s: BAR_WIDTHS[0], counts: BTreeMap::new() };
        let (mut matched, mut oldest) = (0, None::<Timestamp>);
        let scan = self.scan(|letter| {
            progress();
            if filter.matches(&letter, began) {
                matched += 1;
                ids.insert(hasher.hash_one(letter.id()));
                count_cause(&mut causes, &letter);
                count_source(&mut sources, letter.source().unwrap_or_default());
                arrivals.add(letter.arrived_at(), 1);
                arrivals.fit();
                oldest = Some(letter.delivery.sent_at.min(oldest.unwrap_or(letter.delivery.sent_at)));
            }
            Ok::<_, Error>(ControlFlow::Continue(()))
        });
        let coverage = scan.await?;

        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.cause.cmp(&b.cause)));
        arrivals.fill_gaps();
        let expiry = oldest.filter(|_| self.info.retention != Duration::MAX).map(|at| at + self.info.retention);
        Ok(Summary {
            queue: self.address(),
            depth: self.depth(),
            matched,
            duplicates: matched - ids.len() as u64,
            causes,
            sources,
            arrivals,
            expires_in_s: expiry.map(|at| at.since(self.now()).as_secs()),
            coverage,
        })
    }
}

fn count_cause(causes: &mut HashMap<String, CauseCount>, letter: &Letter) {
    let (mut cause, at) = (JudgedCause::of(letter), letter.arrived_at());
    if causes.len() >= MOST_CAUSES && !causes.contains_key(&cause.id()) {
        cause = JudgedCause { rule: OTHERS.into(), error: OTHERS.into(), place: String::new(), ..cause };
    }
    let counted = causes.entry(cause.id()).or_insert_with_key(|id| CauseCount {
        id: id.clone(),
        cause,
        count: 0,
        first_seen: at,
        last_seen: at,
        example: letter.id().to_owned(),
    });
    counted.count += 1;
    counted.first_seen = counted.first_seen.min(at);
    counted.last_seen = counted.last_seen.max(at);
}

fn count_source(sources: &mut BTreeMap<String, u64>, source: &str) {
    let room = sources.len() < MOST_SOURCES;
    match sources.get_mut(source) {
        Some(count) => *count += 1,
        None => *sources.entry(if room { source } else { OTHERS }.into()).or_default() += 1,
    }
}
