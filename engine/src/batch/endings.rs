//! What the end of a call says about its messages. Blame needs evidence.

use std::sync::Arc;
use std::time::Duration;

use super::Batch;
use super::slot::{Call, Company, Intent, Step};
use crate::{Failure, HoldCause, Outcome, Stage, Timestamp, Tracker, format_duration};

const UNEXPLAINED: &str = "BatchItemFailure";

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The handler succeeded.
    Succeeded,
    /// The handler, or something on the way to it, failed.
    Failed(Box<Failure>),
    /// It was not run, because its work has been done.
    Duplicate,
    /// It was not run, because its work is claimed until this time.
    InProgress(Timestamp),
    /// Its call went wrong, perhaps through a neighbour's fault.
    Inconclusive,
    /// Its call was still running at its [stop time](Batch::stop_time).
    Overran,
}

impl Batch {
    /// Records how a job ended, unless it has already been given up on. Report a call's jobs in order.
    pub fn end(&mut self, position: usize, ending: Ending, tracker: &mut Tracker, now: Timestamp) {
        let Some(&Step::Running(call)) = self.slots.get(position).map(|slot| &slot.step) else { return };
        let took = now.since(call.since);
        if call.leads {
            match ending {
                Ending::Succeeded => tracker.pace.succeeded(took, call.together),
                Ending::Failed(_) | Ending::Inconclusive => tracker.pace.failed(took),
                _ => {}
            }
        }
        match ending {
            Ending::Succeeded => {
                self.count_success(position, tracker, now);
                self.release(position, Outcome::Handled, now);
            }
            Ending::Duplicate => self.release(position, Outcome::Duplicate, now),
            Ending::InProgress(until) => self.intend(position, Intent::HoldUntil(HoldCause::InProgress, until)),
            Ending::Failed(failure) => {
                tracker.handler_lists_failures |= call.together;
                self.fail(position, *failure, now);
            }
            Ending::Inconclusive if !call.together && self.slots[position].doubted_alone => {
                self.fail(position, Failure::new("NoResult", "the handler gave no result for it"), now);
            }
            Ending::Inconclusive => self.doubt(position, call),
            Ending::Overran => self.overran(position, call, tracker, now),
        }
    }

    /// Starts nothing more. Calls that are running go on until their stop times.
    pub fn close(&mut self) {
        self.closed = true;
        for slot in self.slots.iter_mut().filter(|slot| matches!(slot.step, Step::Pausing)) {
            slot.fall_back_on_last_failure();
        }
    }

    /// Whether it starts nothing more.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// The running jobs, each with its stop time.
    pub fn running(&self) -> Vec<(usize, Timestamp)> {
        let running = (0..self.slots.len()).filter(|position| matches!(self.slots[*position].step, Step::Running(_)));
        running.map(|position| (position, self.stop_time(position))).collect()
    }

    /// Whether a call is still running that holds only a part of the batch.
    pub fn may_end_mixed(&self) -> bool {
        let running = self.running().len();
        running > 0 && running < self.slots.len()
    }

    /// The failures that still need a verdict.
    pub fn unjudged(&self) -> Vec<usize> {
        (0..self.slots.len()).filter(|position| matches!(self.slots[*position].step, Step::Failed(_))).collect()
    }

    fn fail(&mut self, position: usize, failure: Failure, now: Timestamp) {
        let slot = &mut self.slots[position];
        if !slot.has_turn {
            // An earlier message of its group has failed, so the handler may never have tried this one.
            slot.step = Step::Untried;
            return;
        }
        slot.seen.doubtful_calls = 0;
        slot.seen.failed_calls += u32::from(failure.stage != Stage::Store);
        slot.seen.first_failure_at.get_or_insert(now);
        slot.seen.last_failure_at = Some(now);
        slot.step = Step::Failed(Arc::new(failure.tidied()));
    }

    /// Blames nobody, and lines the message up to run alone.
    fn doubt(&mut self, position: usize, call: Call) {
        let slot = &mut self.slots[position];
        slot.seen.doubtful_calls += 1;
        slot.doubted_alone = !call.together;
        slot.was_doubted = true;
        slot.company = Company::Alone;
        slot.step = Step::Untried;
        if slot.has_turn && call.together {
            self.ready.push_back(position);
        } else if slot.has_turn {
            // Next, so that no other message leaves anything behind for it.
            self.ready.push_front(position);
        }
    }

    fn overran(&mut self, position: usize, call: Call, tracker: &mut Tracker, now: Timestamp) {
        let took = now.since(call.since);
        let given = call.until.since(call.since);
        let hung = given >= self.settings.handler_timeout.unwrap_or(Duration::MAX).min(self.timetable.hang());
        self.slots[position].seen.overruns += u32::from(hung);
        self.has_hung |= hung;
        if call.together {
            if hung && call.leads {
                tracker.guard.failed(!self.slots[position].may_have_failed, now);
            }
            self.doubt(position, call);
        } else if hung {
            self.fail(position, Failure::timed_out(took), now);
        } else if !self.slots[position].fall_back_on_last_failure() {
            self.intend(position, Intent::Hold(HoldCause::Deadline));
        }
    }
}

impl Failure {
    /// A handler that was still running after `elapsed`.
    pub fn timed_out(elapsed: Duration) -> Self {
        Self::new("HandlerTimeout", format!("the handler timed out after {}", format_duration(elapsed)))
            .at(Stage::Timeout)
    }

    /// A message that the handler listed as failed, with no word of why.
    pub fn unexplained() -> Self {
        Self::new(UNEXPLAINED, "the handler listed the record and gave no error")
    }

    pub(super) fn is_unexplained(&self) -> bool {
        self.error_type == UNEXPLAINED
    }
}
