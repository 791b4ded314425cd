//! Decides on each dead letter: the filter, the policy and the guards. It changes no queue.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::{RedriveAction, Timestamp, format_duration};
use backstop_host::{Fault, Session};

use super::groups::Groups;
use super::origins::{Origin, Origins};
use super::past::{Known, Past, Unfinished, fingerprint};
use super::trip::Trip;
use crate::{DeadLetters, Destination, Error, Fate, Letter, Outcome, Plan, Redrive, Result, Task, Why};

/// Each of these costs the policy's whole allowance, of about a second.
const MOST_COSTLY_FAULTS: u32 = 10;
/// A message dated further ahead than this shows that our clock is behind the queue's.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// What is to be done with a dead letter.
pub(super) enum Step {
    Replay(Fate, Trip),
    Delete(Fate, Box<Letter>),
    Stay(Fate),
    /// An earlier sitting did all but the delete, of this message id.
    Finish(String),
}

enum Choice {
    Replay { trip: Trip, repaired: bool, follower: bool },
    Delete,
    Stay(Why),
}

/// A choice, and more about it.
type Decision = (Choice, String);

fn stay(why: Why) -> Decision {
    (Choice::Stay(why), String::new())
}

pub(super) struct Judge<'a> {
    queue: &'a DeadLetters,
    plan: &'a Plan,
    to: Option<Arc<Destination>>,
    past: Past<'a>,
    pub(super) run: String,
    /// Of the first sitting, and of this one.
    first_began: Timestamp,
    began: Timestamp,
    done: Known<()>,
    /// The originals that `--keep` left, each with its run.
    pub(super) kept: Known<String>,
    bare: HashSet<String>,
    chosen: u64,
    pub(super) origins: Origins,
    pub(super) groups: Groups,
    session: Option<Session>,
    costly_faults: u32,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        queue: &'a DeadLetters,
        plan: &'a Plan,
        past: Past<'a>,
        run: String,
        earlier: Option<Unfinished>,
    ) -> Result<Self> {
        let kept = match &plan.task {
            Task::Redrive(redrive) if redrive.to.is_none() => past.awaiting_clear()?,
            Task::Clear(run) => past.kept_by(run, &queue.address())?,
            _ => Known::default(),
        };
        let began = queue.now();
        let first_began = earlier.as_ref().map_or(began, |earlier| earlier.audit.sittings[0].at);
        let tally = earlier.as_ref().map(|earlier| &earlier.audit.tally);
        let chosen = tally.map_or(0, |tally| tally.replayed - tally.followers + tally.deleted);
        let (done, groups, bare) =
            earlier.map(|earlier| (earlier.done, earlier.groups, earlier.bare)).unwrap_or_default();
        Ok(Self {
            to: plan.redrive().and_then(|redrive| redrive.to.clone()).map(Arc::new),
            groups: if queue.info.fifo { Groups::resuming(groups) } else { Groups::default() },
            origins: Origins::default(),
            session: None,
            costly_faults: 0,
            queue,
            plan,
            past,
            run,
            first_began,
            began,
            done,
            kept,
            bare,
            chosen,
        })
    }

    /// Whether reading on could find nothing more to do.
    pub(super) fn has_enough(&self) -> bool {
        let most = if matches!(self.plan.task, Task::Clear(_)) { Some(self.kept.len()) } else { self.plan.limit };
        // Followers come on top of a sample, and an earlier sitting may have left a delete undone.
        let open_ended = self.queue.info.fifo && self.plan.redrive().is_some() || self.done.len() > 0;
        !open_ended && most.is_some_and(|most| self.chosen >= most)
    }

    /// Whether this run replayed it, and it was tried and failed again.
    pub(super) fn came_back(&self, letter: &Letter) -> bool {
        let bare = || {
            !self.bare.is_empty()
                && letter.delivery.sent_at > self.first_began
                && self.bare.contains(&fingerprint(letter.content()))
        };
        letter.blocker().is_none() && (letter.last_run() == Some(&self.run) || bare())
    }

    pub(super) async fn judge(&mut self, letters: Vec<Letter>) -> Result<Vec<Step>> {
        self.session = self.plan.policy.as_ref().map(|policy| policy.session());
        let mut steps = Vec::with_capacity(letters.len());
        for letter in letters.into_iter().take_while(|_| !self.queue.stop.is_requested()) {
            if self.done.get(&letter).is_some() {
                steps.push(Step::Finish(letter.0.delivery.id));
                continue;
            }
            let (choice, detail) = self.decide(&letter).await?;
            steps.push(self.step(letter, choice, detail));
        }
        Ok(steps)
    }

    fn step(&mut self, letter: Letter, choice: Choice, detail: String) -> Step {
        let (at, ordered) = (self.queue.now(), self.queue.info.fifo);
        let fate = |outcome| Fate {
            at,
            id: letter.id().into(),
            message_id: letter.delivery.id.clone(),
            sent_at: letter.delivery.sent_at,
            group: letter.content().group.clone(),
            outcome,
            detail,
        };
        match choice {
            Choice::Replay { trip, repaired, follower } => {
                self.chosen += u64::from(!follower);
                self.bare.extend(trip.bare.clone());
                if ordered {
                    self.groups.open(&letter);
                }
                let (to, bare) = (trip.to.address.clone(), trip.bare.clone());
                Step::Replay(fate(Outcome::Replayed { to, repaired, follower, bare }), trip)
            }
            Choice::Delete => {
                self.chosen += 1;
                Step::Delete(fate(Outcome::Deleted), letter.into())
            }
            Choice::Stay(why) => {
                // One that awaits its clear has gone ahead already.
                if ordered && why != Why::AwaitsClear {
                    self.groups.block(letter.content().group.as_deref());
                }
                Step::Stay(fate(Outcome::Stayed { why }))
            }
        }
    }

    async fn decide(&mut self, letter: &Letter) -> Result<Decision> {
        let plan = self.plan;
        if matches!(plan.task, Task::Clear(_)) {
            return Ok(self.kept.get(letter).map_or(stay(Why::NotChosen), |_| (Choice::Delete, String::new())));
        }
        let follower = self.groups.brings(letter);
        if self.came_back(letter) {
            return Ok(stay(Why::CameBack));
        }
        if !follower && !plan.filter.matches(letter, self.first_began) {
            return Ok(stay(Why::NotChosen));
        }
        let sent_at = letter.delivery.sent_at;
        if !follower && self.began < sent_at && sent_at <= self.queue.now() + CLOCK_SLACK {
            return Ok(stay(Why::ArrivedLater));
        }

        let origin = match letter.source() {
            Some(claim) => Some(self.origins.verify(claim, self.queue).await?),
            None => None,
        };
        let (action, reason) = match self.ask_policy(letter, origin.as_ref())? {
            Some(Ok(verdict)) => verdict,
            Some(Err(fault)) => return Ok((Choice::Stay(Why::PolicyFault), fault.to_string())),
            None if plan.redrive().is_some() => (RedriveAction::Redrive, String::new()),
            None => (RedriveAction::Discard, String::new()),
        };
        let choice = match (plan.redrive(), action) {
            (Some(redrive), RedriveAction::Repair(body)) => self.guard(letter, redrive, origin, Some(body))?,
            // A parked key waits for each of its followers, whatever the policy thinks of them.
            (Some(redrive), action) if follower || action == RedriveAction::Redrive => {
                self.guard(letter, redrive, origin, None)?
            }
            (Some(_), RedriveAction::Discard) if plan.export.is_none() => stay(Why::DiscardRefused),
            (_, RedriveAction::Discard) if self.is_full() => stay(Why::Limit),
            (_, RedriveAction::Discard) => (Choice::Delete, String::new()),
            _ => stay(Why::Policy),
        };
        Ok(match choice {
            (
                choice @ (Choice::Replay { .. } | Choice::Delete | Choice::Stay(Why::Policy | Why::DiscardRefused)),
                _,
            ) => (choice, reason),
            guarded => guarded,
        })
    }

    fn ask_policy(&mut self, letter: &Letter, origin: Option<&Origin>) -> Result<Option<Result<Verdict, Fault>>> {
        let Some(session) = &mut self.session else { return Ok(None) };
        let source = origin.and_then(|origin| origin.as_ref().ok()).map(|source| &*source.info.id);
        let verdict = session.redrive_filter(letter, source, self.queue.now());
        if let Err(fault @ (Fault::OutOfFuel | Fault::OutOfMemory)) = &verdict {
            self.costly_faults += 1;
            if self.costly_faults == MOST_COSTLY_FAULTS {
                return Err(Error::Refused(format!("{fault}, {MOST_COSTLY_FAULTS} times")));
            }
        }
        Ok(Some(verdict.map(|verdict| (verdict.action, verdict.reason))))
    }

    fn is_full(&self) -> bool {
        self.plan.limit.is_some_and(|limit| self.chosen >= limit)
    }

    /// Lets a chosen dead letter go, unless a guard objects.
    fn guard(
        &mut self,
        letter: &Letter,
        redrive: &Redrive,
        origin: Option<Origin>,
        body: Option<String>,
    ) -> Result<Decision> {
        let (follower, repaired, now) = (self.groups.brings(letter), body.is_some(), self.queue.now());
        let held = |why, detail: String| Ok((Choice::Stay(why), detail));
        if let Some(run) = self.kept.get(letter) {
            return held(Why::AwaitsClear, run.clone());
        }
        if self.is_full() && !follower {
            return Ok(stay(Why::Limit));
        }
        if self.groups.is_blocked(letter.content().group.as_deref()) {
            return Ok(stay(Why::Behind));
        }
        let to = match (&self.to, origin) {
            (Some(to), _) => to.clone(),
            (None, Some(Ok(source))) => source,
            (None, Some(Err(doubt))) => return held(Why::UnprovenSource, doubt),
            (None, None) => return Ok(stay(Why::UnknownOrigin)),
        };
        let trip = match Trip::new(letter, body, to, &self.run, now) {
            Ok(trip) => trip,
            Err(fault) => return held(Why::Refused, fault),
        };
        let uncounted = trip.bare.as_ref().map(|hash| self.past.bare_trips(hash, &self.run)).transpose()?;
        let redrives = letter.redrives().max(uncounted.unwrap_or(0));
        if redrives >= redrive.max_redrives {
            return held(Why::RedriveLimit, format!("{redrives} of {}", redrive.max_redrives));
        }
        let carried = letter.context.as_ref().and_then(|context| context.idempotency_window_s).map(Duration::from_secs);
        if let Some(window) = carried.into_iter().chain(redrive.idempotency_window).min()
            && !redrive.past_window
            && now.since(letter.first_sent_at()) > window
        {
            return held(Why::PastWindow, format_duration(window));
        }
        if !self.groups.allows_trip(letter) {
            return held(Why::KeyParked, letter.content().group.clone().unwrap_or_default());
        }
        Ok((Choice::Replay { trip, repaired, follower }, String::new()))
    }
}

type Verdict = (RedriveAction, String);
