//! Follows each message by what the handler and the queues saw, not by what the consumer claims.

use std::collections::BTreeSet;
use std::time::Duration;

use backstop_engine::{Content, Context, Outcome, Reason, Signal, State};
use backstop_queue::Report;

use super::World;
use crate::{Outage, Scenario, Summary};

#[derive(Clone, Copy, Default)]
struct Account {
    calls: u32,
    successes: u16,
    excused_repeats: u16,
    /// Whether the state store failed during its latest delivery.
    met_store_failure: bool,
    /// Set once it has been counted as anything other than lost.
    counted: bool,
}

pub(super) struct Ledger {
    pub(super) summary: Summary,
    pub(super) sent: u32,
    accounts: Vec<Account>,
    /// The latest message handled in each FIFO group.
    furthest: Vec<Option<u32>>,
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

    pub(super) fn succeeded(&mut self, scenario: &Scenario, number: u32, at: Duration) {
        let account = &mut self.accounts[number as usize];
        account.successes = account.successes.saturating_add(1);
        if std::mem::replace(&mut account.counted, true) {
            return;
        }
        self.summary.handled += 1;
        if met_outage(scenario, number) {
            self.recovered_at = at;
        }
        if let Some(furthest) = self.furthest.get_mut(scenario.group_of(number) as usize) {
            self.summary.audit.reordered += u64::from(*furthest > Some(number));
            *furthest = Some(number).max(*furthest);
        }
    }

    /// Allows one more success each to messages whose success may not have been recorded.
    pub(super) fn excuse_repeats(&mut self, numbers: &[u32]) {
        for number in numbers {
            let account = &mut self.accounts[*number as usize];
            account.excused_repeats = account.excused_repeats.saturating_add(1);
        }
    }

    pub(super) fn delivered(&mut self, numbers: &[u32], store_failed: bool) {
        numbers.iter().for_each(|number| self.accounts[*number as usize].met_store_failure = store_failed);
    }

    pub(super) fn note(&mut self, scenario: &Scenario, report: &Report) {
        let openings = report.signals.iter().filter(|signal| **signal == Signal::BreakerOpened);
        self.summary.breaker_openings += openings.count() as u64;
        for decision in &report.decisions {
            self.summary.policy_faults += u64::from(decision.judgement.as_ref().is_some_and(|j| j.fault.is_some()));
            if decision.outcome == Outcome::Discarded {
                self.discarded.extend(scenario.number_in(decision.message.body()));
            }
        }
    }

    /// Counts a message that lies on a queue, unless it has been counted or is not as it was sent.
    fn find(&mut self, scenario: &Scenario, mut content: Content) -> Option<(u32, Option<Context>)> {
        let context = Context::take_from(&mut content);
        let number = scenario.number_in(&content.body).filter(|number| scenario.message(*number).content == content)?;
        self.count(number).then_some((number, context))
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
        let passed_over =
            self.furthest.get(scenario.group_of(number) as usize).is_some_and(|last| *last > Some(number));
        if let Some(context) = parked.filter(|_| passed_over) {
            let age = context.at.since(context.sent_at.unwrap_or(context.at));
            let had_to =
                Some(context.receives) >= scenario.max_receives || age > scenario.queue.retention.mul_f64(0.89);
            let unrecordable = had_to && self.accounts[number as usize].met_store_failure;
            self.summary.audit.passed_over += u64::from(!unrecordable);
            self.summary.audit.passed_over_early += u64::from(!had_to);
        }
    }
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
        summary.audit.unexplained_repeats += u64::from(repeats.saturating_sub(account.excused_repeats));
    }
    summary.sqs_requests += sqs.counts().total();
    summary
}
