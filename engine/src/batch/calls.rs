//! Which messages the handler gets next, in what company, and for how long.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Batch;
use super::slot::{Call, Company, Slot, Step};
use crate::{Message, Timestamp, Tracker};

/// A call may take this much longer than recent ones did.
const LEEWAY: f64 = 1.1;
/// A call is stopped early only if healthy ones fit this many times over.
const SAFETY: u32 = 2;

/// How many messages a handler takes in one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grouping {
    /// One.
    #[default]
    Alone,
    /// All that may run, which on an ordered queue is the first of each group.
    Heads,
    /// The batch as it came. The handler keeps the order of each group itself.
    Whole,
}

/// A message for the handler.
#[derive(Clone, Debug)]
pub struct Job {
    /// Its place among the batch's deliveries.
    pub position: usize,
    /// The message.
    pub message: Arc<Message>,
    /// Which attempt this is, from 1.
    pub attempt: u32,
}

impl Batch {
    /// Whether [`next_call`](Self::next_call) might give any jobs.
    pub fn has_jobs(&self, tracker: &Tracker, now: Timestamp) -> bool {
        let may_run = |position: &usize| {
            let slot = &self.slots[*position];
            !slot.is_held(tracker) || tracker.guard.may_probe(slot.known_failures() == 0, now)
        };
        !self.closed && (!self.cannot_wait.is_empty() || self.heads.iter().chain(&self.ready).any(may_run))
    }

    /// How long the first call can wait for the queue to be [described](Tracker::described), if
    /// that would let messages which have come back run alone.
    pub fn time_to_describe(&self, tracker: &Tracker) -> Option<Duration> {
        self.company_for_returning(tracker)?;
        let time = self.timetable.cutoff.since(self.timetable.start);
        Some(self.time_to_spare(tracker).unwrap_or_default().max(time / 20))
    }

    /// Starts the jobs of one call, or none if nothing may run now.
    pub fn next_call(&mut self, tracker: &mut Tracker, now: Timestamp) -> Vec<Job> {
        self.begin(tracker, now);
        if self.closed {
            return Vec::new();
        }
        let held = self.set_held_aside(tracker);
        let mut picked = self.pick(tracker, now);
        self.ready.extend(held);
        let probing = picked.is_empty();
        if probing {
            picked.extend(self.pick_probe(tracker, now));
        }
        if !picked.is_empty() && !self.is_worth_starting(&picked, tracker, now) {
            self.ready.extend(picked);
            self.close();
            return Vec::new();
        }
        let positions = if probing || self.grouping != Grouping::Whole { picked } else { self.with_followers(picked) };
        self.start(&positions, tracker, now)
    }

    /// Starts the quick retries that [`apply_verdict`](Self::apply_verdict) asked for, unless the batch has closed meanwhile.
    pub fn retry_now(&mut self, positions: &[usize], tracker: &Tracker, now: Timestamp) -> Vec<Job> {
        let pausing = positions.iter().filter(|position| matches!(self.slots[**position].step, Step::Pausing));
        self.start(&pausing.copied().collect::<Vec<_>>(), tracker, now)
    }

    /// When the call that holds this job must be stopped.
    pub fn stop_time(&self, position: usize) -> Timestamp {
        match self.slots[position].step {
            Step::Running(call) => call.until,
            _ => self.timetable.start,
        }
    }

    /// Lets in the first message of each group, once.
    pub(super) fn begin(&mut self, tracker: &Tracker, now: Timestamp) {
        if self.heads.is_empty() {
            return;
        }
        // During an outage, the receives that we did not see were most likely holds.
        for slot in self.slots.iter_mut().filter(|slot| slot.message.delivery.receive_count > 1) {
            if tracker.guard.was_open_since(slot.message.delivery.first_received_at)
                || slot.is_in_outage(&tracker.guard)
            {
                slot.excuse_earlier_receives();
            }
        }
        // What is learnt from a message alone is no use if the queue cannot be told.
        if let Some(company) = self.company_for_returning(tracker).filter(|_| tracker.queue().is_some()) {
            for slot in self.slots.iter_mut().filter(|slot| is_returning(slot, tracker)) {
                slot.company = company;
            }
        }
        for position in std::mem::take(&mut self.heads) {
            self.admit(position, now);
        }
    }

    /// None if messages that have come back should run with the rest, as they would without Backstop.
    fn company_for_returning(&self, tracker: &Tracker) -> Option<Company> {
        if self.grouping == Grouping::Alone {
            return None;
        }
        let any =
            |test: &dyn Fn(&Slot) -> bool| self.slots.iter().any(|slot| is_returning(slot, tracker) && test(slot));
        if !any(&|_| true) {
            None
        } else if self.time_to_spare(tracker).is_some() {
            Some(Company::AloneIfTime)
        } else if self.fifo && any(&|slot| slot.is_on_last_receive(tracker)) {
            // Whatever was not reached would be dead-lettered.
            None
        } else if any(&|slot| slot.seen.doubtful_calls > 1) {
            Some(Company::Alone)
        } else {
            let in_trouble = any(&|slot| slot.seen.doubtful_calls > 0 || slot.receives() > 2);
            (in_trouble && tracker.pace.of_one_success().is_none()).then_some(Company::AloneIfTime)
        }
    }

    /// What would be left after a call for each returning message and one for the rest, if they surely fit.
    fn time_to_spare(&self, tracker: &Tracker) -> Option<Duration> {
        let returning = self.slots.iter().filter(|slot| is_returning(slot, tracker)).count();
        let for_the_rest = if returning < self.slots.len() { tracker.pace.of_call(true) } else { Duration::ZERO };
        let needed = tracker.pace.of_one_success()?.mul_f64(returning as f64) + for_the_rest;
        self.timetable.cutoff.since(self.timetable.start).checked_sub(needed.mul_f64(LEEWAY))
    }

    fn pick(&mut self, tracker: &Tracker, now: Timestamp) -> Vec<usize> {
        let time_left = self.timetable.cutoff.since(now);
        let line = if self.cannot_wait.is_empty() { &mut self.ready } else { &mut self.cannot_wait };
        if self.grouping == Grouping::Alone {
            return line.pop_front().into_iter().collect();
        }
        let all_fit_alone = tracker.pace.of_call(false).mul_f64(line.len() as f64) <= time_left;
        take_together(line, &mut self.slots, all_fit_alone)
    }

    /// The best probe has not failed before and is far from the ones that just did.
    fn pick_probe(&mut self, tracker: &mut Tracker, now: Timestamp) -> Option<usize> {
        let failures = |place: &usize| self.slots[self.ready[*place]].known_failures();
        let best = (0..self.ready.len()).rev().min_by_key(failures)?;
        tracker.guard.take_probe(failures(&best) == 0, now).then(|| self.ready.remove(best))?
    }

    /// Takes out of the line those that the breaker holds.
    pub(super) fn set_held_aside(&mut self, tracker: &Tracker) -> VecDeque<usize> {
        if tracker.outage().is_none() {
            return VecDeque::new();
        }
        let (held, free) = self.ready.drain(..).partition(|position| self.slots[*position].is_held(tracker));
        self.ready = free;
        held
    }

    fn is_worth_starting(&self, picked: &[usize], tracker: &Tracker, now: Timestamp) -> bool {
        // If the queue cannot be told who was at fault, the whole batch comes back whatever we learn.
        let learns_in_vain = self.grouping != Grouping::Alone
            && tracker.why_undescribed().is_some()
            && picked.iter().any(|position| self.slots[*position].was_doubted);
        !learns_in_vain && self.can_finish(picked.len() > 1, tracker, now)
    }

    /// Work that is started and then stopped is done twice, so a further call needs time to finish.
    pub(super) fn can_finish(&self, together: bool, tracker: &Tracker, now: Timestamp) -> bool {
        !self.has_called
            || now + tracker.pace.of_call(together).mul_f64(LEEWAY) <= self.timetable.stop
            || self.grouping == Grouping::Alone && self.timetable.has_just_begun(now)
    }

    /// Adds the later messages of each group, for a handler that takes its batch whole.
    fn with_followers(&self, mut positions: Vec<usize>) -> Vec<usize> {
        let shares =
            |position: &usize| matches!(self.slots[*position], Slot { step: Step::Untried, company: Company::Any, .. });
        let groups = positions.iter().filter(|head| shares(head));
        let followers: Vec<_> = groups.flat_map(|head| self.followers(*head).take_while(shares)).collect();
        positions.extend(followers);
        positions.sort_unstable();
        positions
    }

    fn start(&mut self, positions: &[usize], tracker: &Tracker, now: Timestamp) -> Vec<Job> {
        let until = match positions {
            [] => return Vec::new(),
            [alone] => self.stop_time_alone(&self.slots[*alone], tracker, now),
            _ => self.timetable.stop,
        };
        let until = self.settings.handler_timeout.map_or(until, |limit| until.min(now + limit));
        self.has_called = true;
        let mut jobs = Vec::with_capacity(positions.len());
        for &position in positions {
            let slot = &mut self.slots[position];
            slot.step =
                Step::Running(Call { since: now, until, together: positions.len() > 1, leads: jobs.is_empty() });
            jobs.push(Job {
                position,
                message: slot.message.clone(),
                attempt: slot.earlier_attempts().saturating_add(1),
            });
        }
        jobs
    }

    /// A call gets all the time there is, as it would without Backstop. But a hang then leaves none
    /// for a back-off or a park, so on every other receive a message is stopped at the cutoff.
    fn stop_time_alone(&self, slot: &Slot, tracker: &Tracker, now: Timestamp) -> Timestamp {
        let table = &self.timetable;
        let last_receive = slot.receives() > 1 && slot.is_on_last_receive(tracker);
        let healthy_fit_by = |moment| tracker.pace.of_one_success().map(|one| now + one * SAFETY <= moment);
        if last_receive && self.fifo {
            // It gets no other chance, and nor does the rest of its group.
            let early = (now + table.hang()).min(table.cutoff);
            let hangs = slot.seen.overruns > 1 && healthy_fit_by(early) == Some(true);
            return if hangs { early } else { table.stop };
        }
        let last_wait = slot.ordered
            && tracker.queue().and_then(|queue| queue.waits_left(slot.message.delivery.receive_count, 0)) == Some(1);
        let its_turn = last_receive || last_wait && slot.receives() > 1 || slot.receives().is_multiple_of(2);
        let needs_no_more = healthy_fit_by(table.cutoff).unwrap_or(slot.seen.overruns > 0);
        if its_turn && needs_no_more { table.cutoff } else { table.stop }
    }
}

/// Whether it may have failed before, in a way that only running it alone would explain.
fn is_returning(slot: &Slot, tracker: &Tracker) -> bool {
    slot.seen.doubtful_calls > 0 || slot.may_have_failed && !tracker.handler_lists_failures
}

/// Takes all that can share a call or, if there are none, the first that cannot.
fn take_together(line: &mut VecDeque<usize>, slots: &mut [Slot], all_fit_alone: bool) -> Vec<usize> {
    match line.front().map(|first| slots[*first].company) {
        None => return Vec::new(),
        Some(Company::Alone) => return line.pop_front().into_iter().collect(),
        Some(Company::AloneIfTime) if all_fit_alone => return line.pop_front().into_iter().collect(),
        Some(Company::AloneIfTime) => {
            let late = slots.iter_mut().filter(|slot| slot.company == Company::AloneIfTime);
            late.for_each(|slot| slot.company = Company::Any);
        }
        Some(Company::Any) => {}
    }
    let (mut together, rest): (Vec<_>, Vec<_>) =
        line.drain(..).partition(|position| slots[*position].company == Company::Any);
    *line = rest.into();
    together.sort_unstable();
    together
}
