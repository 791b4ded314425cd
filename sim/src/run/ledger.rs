//! Follows each message by what the handler and the queues saw, not by what the consumer claims.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use backstop_driver::Report;
use backstop_engine::{Content, Context, Delivery, HoldCause, Outcome, Reason, Signal, State};

use super::World;
use crate::{Outage, Scenario, Summary};

#[derive(Clone, Copy, Default)]
struct Account {
    calls: u32,
    successes: u16,
    excused_repeats: u16,
    /// Whether the state store failed during its latest delivery.
    met_store_failure: bool,
    /// Whether it ever met something that can make any consumer repeat it.
    upset: bool,
    /// Whether its replay may come out of order.
    out_of_line: bool,
    /// Whether it joined a parked key after a message that was behind it on the queue.
    listed_late: bool,
    /// A hash of the id that it had when it last succeeded. A redrive gives it another.
    succeeded_as: u32,
    was_held: bool,
    /// Set once it has been counted as anything other than lost.
    counted: bool,
}

/// What a message met during one delivery.
pub(super) struct Visit {
    pub(super) store_failed: bool,
    /// It succeeded, and a crash or a store failure may have kept that from being recorded.
    pub(super) unrecorded: bool,
    /// There was a crash, or a fault of SQS or the store.
    pub(super) upset: bool,
}

pub(super) struct Ledger {
    pub(super) summary: Summary,
    pub(super) sent: u32,
    accounts: Vec<Account>,
    /// The latest message handled in each FIFO group.
    furthest: Vec<Option<u32>>,
    /// For each group, the highest sequence number that has joined its parked key.
    furthest_listed: BTreeMap<u32, Option<String>>,
    /// The groups whose order an operator gave up.
    released: BTreeSet<u32>,
    discarded: BTreeSet<u32>,
    /// The last first success of a message sent before the outage ended.
    recovered_at: Duration,
}

impl Ledger {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let messages = scenario.traffic.messages;
        let groups = if scenario.queue.is_fifo() { scenario.traffic.groups.max(1).min(messages) } else { 0 };
        Self {
            summary: Summary::default(),
            sent: 0,
            accounts: vec![Account::default(); messages as usize],
            furthest: vec![None; groups as usize],
            furthest_listed: BTreeMap::new(),
            released: BTreeSet::new(),
            discarded: BTreeSet::new(),
            recovered_at: Duration::ZERO,
        }
    }

    /// Returns which call this is for the message, from 1.
    pub(super) fn called(&mut self, number: u32, during_outage: bool) -> u32 {
        self.summary.handler_calls += 1;
        self.summary.outage_calls += u64::from(during_outage);
        self.accounts[number as usize].calls += 1;
        self.accounts[number as usize].calls
    }

    pub(super) fn succeeded(&mut self, scenario: &Scenario, number: u32, id: &str, at: Duration) {
        let account = &mut self.accounts[number as usize];
        account.successes = account.successes.saturating_add(1);
        account.succeeded_as = short_hash(id);
        if std::mem::replace(&mut account.counted, true) {
            return;
        }
        self.summary.handled += 1;
        if met_outage(scenario, number) {
            self.recovered_at = at;
        }
        let out_of_line = self.accounts[number as usize].out_of_line;
        self.summary.audit.reordered += u64::from(self.was_overtaken(scenario, number) && !out_of_line);
        if let Some(furthest) = self.furthest.get_mut(scenario.group_of(number) as usize) {
            *furthest = Some(number).max(*furthest);
        }
    }

    fn was_overtaken(&self, scenario: &Scenario, number: u32) -> bool {
        let group = scenario.group_of(number);
        !self.released.contains(&group) && self.furthest.get(group as usize).is_some_and(|last| *last > Some(number))
    }

    pub(super) fn visited(&mut self, number: u32, visit: Visit) {
        let account = &mut self.accounts[number as usize];
        account.met_store_failure = visit.store_failed;
        account.excused_repeats = account.excused_repeats.saturating_add(visit.unrecorded.into());
        account.upset |= visit.upset;
    }

    pub(super) fn duplicated(&mut self, scenario: &Scenario, delivery: &Delivery) {
        if let Some(number) = scenario.number_in(&delivery.content.body) {
            self.accounts[number as usize].upset = true;
        }
    }

    /// Notes that a message has joined its group's parked key. The model's sequence numbers are of one length.
    pub(super) fn listed(&mut self, scenario: &Scenario, number: u32, sequence: Option<String>) {
        let group = scenario.group_of(number);
        let furthest = self.furthest_listed.entry(group).or_default();
        self.accounts[number as usize].listed_late = *furthest > sequence && !self.released.contains(&group);
        *furthest = furthest.take().max(sequence);
    }

    pub(super) fn released(&mut self, group: u32) {
        self.released.insert(group);
    }

    /// Audits a dead letter that is about to be sent back.
    pub(super) fn redriven(&mut self, scenario: &Scenario, content: Content, keeps_id: bool) {
        self.summary.audit.redriven += 1;
        let Some((number, context)) = identify(scenario, content) else { return };
        let account = &mut self.accounts[number as usize];
        // Under another id, idempotency cannot know it.
        account.excused_repeats = account.excused_repeats.saturating_add((!keeps_id).into());
        if account.counted {
            return;
        }
        let parked = context.filter(|context| context.state == State::Dead);
        if let Some(context) = &parked {
            self.audit_park(scenario, number, context);
        }
        let unrecorded = parked.is_none() || self.accounts[number as usize].met_store_failure;
        self.accounts[number as usize].out_of_line |= unrecorded || self.was_overtaken(scenario, number);
    }

    pub(super) fn note(&mut self, scenario: &Scenario, report: &Report) {
        let openings = report.signals.iter().filter(|signal| **signal == Signal::BreakerOpened);
        self.summary.breaker_openings += openings.count() as u64;
        self.summary.incidents += u64::from(report.signals.contains(&Signal::IncidentOpened));
        for decision in &report.decisions {
            self.summary.policy_faults += u64::from(decision.judgement.as_ref().is_some_and(|j| j.fault.is_some()));
            let Some(number) = scenario.number_in(decision.message.body()) else { continue };
            match decision.outcome {
                Outcome::Waiting { hold: Some(HoldCause::Breaker), .. } => {
                    let is_hit = met_outage(scenario, number)
                        && scenario.outage.as_ref().is_some_and(|outage| scenario.is_hit_by(outage, number));
                    let first_hold = !std::mem::replace(&mut self.accounts[number as usize].was_held, true);
                    self.summary.healthy_held += u64::from(first_hold && !is_hit && !scenario.is_poison(number));
                }
                Outcome::Discarded => drop(self.discarded.insert(number)),
                Outcome::Parked { reason: Reason::Follows, .. } => {
                    let Account { succeeded_as, listed_late, .. } = self.accounts[number as usize];
                    let succeeded = succeeded_as == short_hash(&decision.message.delivery.id);
                    self.summary.audit.parked_after_success += u64::from(succeeded && listed_late);
                }
                _ => {}
            }
        }
    }

    /// Counts a message that lies on a queue, unless it has been counted or is not as it was sent.
    fn find(&mut self, scenario: &Scenario, content: Content) -> Option<(u32, Option<Context>)> {
        identify(scenario, content).filter(|(number, _)| self.count(*number))
    }

    fn count(&mut self, number: u32) -> bool {
        !std::mem::replace(&mut self.accounts[number as usize].counted, true)
    }

    fn count_dead_letter(&mut self, scenario: &Scenario, number: u32, context: Option<Context>) {
        let parked = context.filter(|context| context.state == State::Dead);
        let reason = parked.as_ref().and_then(|context| context.reason);
        self.summary.dead_letters += 1;
        self.summary.healthy_dead_letters += u64::from(!scenario.is_poison(number));
        *self.summary.reasons.entry(reason.map_or("no-reason", Reason::as_str)).or_default() += 1;
        if let Some(context) = &parked {
            self.audit_park(scenario, number, context);
        }
    }

    /// Checks whether the group of a message that Backstop parked went on without it.
    fn audit_park(&mut self, scenario: &Scenario, number: u32, context: &Context) {
        let account = self.accounts[number as usize];
        if account.out_of_line || !self.was_overtaken(scenario, number) {
            return;
        }
        let age = context.at.since(context.sent_at.unwrap_or(context.at));
        let had_to = Some(context.receives) >= scenario.max_receives || age > scenario.queue.retention.mul_f64(0.89);
        let unrecordable = had_to && account.met_store_failure;
        self.summary.audit.passed_over += u64::from(!unrecordable);
        self.summary.audit.passed_over_early += u64::from(!had_to);
    }
}

/// A message's number and context, if it is as it was sent.
fn identify(scenario: &Scenario, mut content: Content) -> Option<(u32, Option<Context>)> {
    let context = Context::take_from(&mut content);
    let number = scenario.number_in(&content.body).filter(|number| scenario.message(*number).content == content)?;
    Some((number, context))
}

/// Millions of accounts have no room for whole ids.
fn short_hash(id: &str) -> u32 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id) as u32
}

fn met_outage(scenario: &Scenario, number: u32) -> bool {
    scenario.outage.as_ref().is_some_and(|outage| scenario.sent_after(number) < outage.end())
}

/// Looks for every message that was not handled.
pub(super) fn close(world: &World) -> Summary {
    let World { scenario, sqs, .. } = world;
    let ledger = &mut *world.ledger.lock();
    let waiting = |number: &u32| ledger.accounts[*number as usize].successes == 0 && !scenario.is_poison(*number);
    let recovered = !(0..ledger.sent).filter(waiting).any(|number| met_outage(scenario, number));
    let outage_end = scenario.outage.as_ref().map(Outage::end).filter(|_| recovered);
    ledger.summary.recovery = outage_end.map(|end| ledger.recovered_at.saturating_sub(end));

    if let Some(dlq) = &world.dlq {
        sqs.visit(dlq, |content| {
            if let Some((number, context)) = ledger.find(scenario, content) {
                ledger.count_dead_letter(scenario, number, context);
            }
        });
    }
    sqs.visit(&world.queue, |content| ledger.summary.queued += u64::from(ledger.find(scenario, content).is_some()));
    for number in std::mem::take(&mut ledger.discarded) {
        if ledger.count(number) {
            ledger.summary.discarded += 1;
            ledger.summary.healthy_discarded += u64::from(!scenario.is_poison(number));
        }
    }

    let mut summary = std::mem::take(&mut ledger.summary);
    for account in &ledger.accounts[..ledger.sent as usize] {
        let repeats = account.successes.saturating_sub(1);
        summary.lost += u64::from(!account.counted);
        summary.audit.repeats += u64::from(repeats);
        summary.audit.needless_repeats += if account.upset { 0 } else { repeats.into() };
        summary.audit.unexplained_repeats += u64::from(repeats.saturating_sub(account.excused_repeats));
    }
    summary.sqs_requests += sqs.counts().total();
    summary
}
