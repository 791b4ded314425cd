//! Decides on each dead letter: the filter, the policy and the guards. It changes no queue.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backstop_engine::redact::Mask;
use backstop_engine::{RedriveAction, Timestamp, format_duration};
use backstop_host::{Fault, Session};

use super::footing::{Automatic, Footing};
use super::groups::Groups;
use super::origins::{Origin, Origins};
use super::past::{Kept, Known, Past, fingerprint};
use super::replay::Replay;
use super::selection::{Shown, change_digest};
use crate::custody::{Copied, Original};
use crate::digest::Digest;
use crate::{DeadLetters, Destination, Disposition, Error, Fate, Letter, Plan, Redrive, Result, Task, Why, queue_name};

/// Each of these costs the policy's whole allowance, of about a second.
const MOST_COSTLY_FAULTS: u32 = 10;
/// A message dated further ahead than this shows that our clock is behind the queue's.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

/// What is to be done with a dead letter.
pub(super) enum Step {
    Replay(Fate, Replay, Original),
    Delete(Fate, Original),
    Stay(Fate),
    /// An earlier session did all but the delete.
    Finish(Original),
}

impl Step {
    /// The change that it makes, if it is a new one.
    pub(super) fn change(&self) -> Option<Digest> {
        match self {
            Self::Replay(_, replay, original) => {
                Some(replay_digest(&original.letter, replay, original.copied == Copied::Repaired))
            }
            Self::Delete(_, original) => Some(change_digest(&original.letter, None, None)),
            Self::Stay(_) | Self::Finish(_) => None,
        }
    }
}

fn replay_digest(letter: &Letter, replay: &Replay, repaired: bool) -> Digest {
    change_digest(letter, Some(&replay.to.address), repaired.then_some(&replay.outgoing.content.body))
}

enum Choice {
    Replay { replay: Replay, repaired: bool, follower: bool },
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
    /// Of the first session, and of this one.
    first_began: Timestamp,
    pub(super) began: Timestamp,
    /// If the run is of a selection.
    pub(super) shown: Option<Shown>,
    done: Known<Disposition>,
    /// The originals that earlier replays left.
    pub(super) kept: Known<Vec<Kept>>,
    bare: HashSet<String>,
    chosen: u64,
    /// Whether an earlier session may have left a delete undone.
    owes_deletes: bool,
    automatic: Option<Automatic>,
    pub(super) origins: Origins,
    pub(super) groups: Groups,
    policy: Option<Session>,
    costly_faults: u32,
}

impl<'a> Judge<'a> {
    pub(super) async fn new(
        queue: &'a DeadLetters,
        plan: &'a Plan,
        Footing { past, run, earlier, automatic, .. }: Footing<'a>,
        shown: Option<Shown>,
    ) -> Result<Self> {
        let kept = match &plan.task {
            Task::Redrive(_) => past.replayed_already(&run).await?,
            Task::Clear(run) => past.kept_by(run, &queue.address()).await?,
            Task::Delete => Known::default(),
        };
        let began = shown.as_ref().map_or_else(|| queue.now(), |shown| shown.began);
        let first_began = earlier.as_ref().map_or(began, |earlier| earlier.audit.sessions[0].at);
        let chosen = earlier.as_ref().map_or(0, |earlier| earlier.audit.tally.chosen());
        let owes_deletes = earlier.as_ref().is_some_and(|earlier| earlier.audit.tally.left_behind() > 0);
        let (done, groups, bare) =
            earlier.map(|earlier| (earlier.done, earlier.groups, earlier.bare)).unwrap_or_default();
        Ok(Self {
            to: plan.redrive().and_then(|redrive| redrive.to.clone()).map(Arc::new),
            groups: if queue.info.fifo { Groups::resuming(groups) } else { Groups::default() },
            origins: Origins::default(),
            policy: None,
            costly_faults: 0,
            queue,
            plan,
            past,
            run,
            first_began,
            began,
            shown,
            done,
            kept,
            bare,
            chosen,
            owes_deletes,
            automatic,
        })
    }

    /// Whether reading on could find nothing more to do.
    pub(super) fn has_enough(&self) -> bool {
        let most = if matches!(self.plan.task, Task::Clear(_)) { Some(self.kept.len()) } else { self.plan.limit };
        // Followers come on top of a sample.
        let open_ended = self.queue.info.fifo && self.plan.redrive().is_some() || self.owes_deletes;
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
        self.policy = self.plan.policy.as_ref().map(|policy| policy.session());
        let mut steps = Vec::with_capacity(letters.len());
        for letter in letters.into_iter().take_while(|_| !self.queue.is_cancelled()) {
            let may_be_twin = self.may_be_twin(&letter) && !self.plan.redrive().is_some_and(|redrive| redrive.keep);
            if let Some(disposition) = self.done.get(&letter).filter(|_| !may_be_twin) {
                steps.push(Step::Finish(self.original(letter, disposition)));
                continue;
            }
            let decision = self.decide(&letter).await?;
            let (choice, detail) = self.hold_to_preview(&letter, decision);
            steps.push(self.step(letter, choice, detail));
        }
        Ok(steps)
    }

    /// Refuses a change that the confirmed preview did not show.
    fn hold_to_preview(&mut self, letter: &Letter, decision: Decision) -> Decision {
        let Some(shown) = &mut self.shown else { return decision };
        let (change, is_plain_follower) = match &decision.0 {
            Choice::Replay { replay, repaired, follower } => {
                (replay_digest(letter, replay, *repaired), *follower && !repaired)
            }
            Choice::Delete => (change_digest(letter, None, None), false),
            Choice::Stay(_) => return decision,
        };
        // A parked key clears only when all its followers are back, and they arrive until it does.
        if shown.changes.remove(&change) || is_plain_follower {
            return decision;
        }
        stay(if shown.reached_limit { Why::Limit } else { Why::NotPreviewed })
    }

    fn original(&self, letter: Letter, disposition: &Disposition) -> Original {
        let copied = match disposition {
            Disposition::Replayed { repaired: false, .. } => Copied::Exactly,
            Disposition::Replayed { repaired: true, .. } => Copied::Repaired,
            Disposition::Deleted | Disposition::Stayed { .. } => self.copied_before(&letter),
        };
        Original { letter: letter.into(), copied }
    }

    /// What the run that is being cleared made of it, or a run that was cut short.
    fn copied_before(&self, letter: &Letter) -> Copied {
        let is_clear = matches!(self.plan.task, Task::Clear(_));
        let is_exact =
            |kept: &Kept| if kept.on_purpose { is_clear && !kept.repaired } else { !self.may_be_twin(letter) };
        if self.kept.get(letter).into_iter().flatten().any(is_exact) { Copied::ExactlyBefore } else { Copied::Nowhere }
    }

    /// Whether it may have the id of an identical letter that is gone, and so not have been replayed itself.
    fn may_be_twin(&self, letter: &Letter) -> bool {
        self.queue.service.broker.may_reuse_id(&letter.delivery.id)
    }

    fn step(&mut self, letter: Letter, choice: Choice, detail: String) -> Step {
        let (at, ordered) = (self.queue.now(), self.queue.info.fifo);
        let fate = |disposition| Fate {
            at,
            id: letter.id().into(),
            message_id: letter.delivery.id.clone(),
            sent_at: letter.delivery.sent_at,
            group: letter.content().group.clone(),
            disposition,
            detail,
        };
        match choice {
            Choice::Replay { replay, repaired, follower } => {
                self.chosen += u64::from(!follower);
                self.bare.extend(replay.bare.clone());
                if ordered {
                    self.groups.open(&letter);
                }
                let (to, bare) = (replay.to.address.clone(), replay.bare.clone());
                let fate = fate(Disposition::Replayed { to, repaired, follower, bare });
                let original = self.original(letter, &fate.disposition);
                Step::Replay(fate, replay, original)
            }
            Choice::Delete => {
                self.chosen += 1;
                Step::Delete(fate(Disposition::Deleted), self.original(letter, &Disposition::Deleted))
            }
            Choice::Stay(why) => {
                // One that awaits its clear has gone ahead already.
                if ordered && why != Why::AwaitsClear {
                    self.groups.block(letter.content().group.as_deref());
                }
                Step::Stay(fate(Disposition::Stayed { why }))
            }
        }
    }

    async fn decide(&mut self, letter: &Letter) -> Result<Decision> {
        let plan = self.plan;
        if matches!(plan.task, Task::Clear(_)) {
            return Ok(match self.kept.get(letter) {
                None => stay(Why::NotChosen),
                Some(_) if self.copied_before(letter).allows_delete(plan.export.is_some()) => {
                    (Choice::Delete, String::new())
                }
                Some(_) => stay(Why::OnlyOriginal),
            });
        }
        let follower = self.groups.brings(letter);
        if self.came_back(letter) {
            return Ok(stay(Why::CameBack));
        }
        if !follower && let answer @ (Ok(false) | Err(_)) = plan.filter.examine(letter, self.first_began) {
            return Ok((Choice::Stay(Why::NotChosen), answer.err().map(|why| why.to_string()).unwrap_or_default()));
        }
        let sent_at = letter.delivery.sent_at;
        if !follower && self.began < sent_at && sent_at <= self.queue.now() + CLOCK_SLACK {
            return Ok(stay(Why::ArrivedLater));
        }

        let origin = self.origins.of(letter, self.queue).await?;
        if self.automatic.as_ref().is_some_and(|automatic| automatic.is_anothers(origin.as_ref())) {
            return Ok(stay(Why::NotChosen));
        }
        let (action, reason) = match self.ask_policy(letter, origin.as_ref())? {
            Some(Ok((action, reason))) => (action, self.fit_for_journal(reason, letter)),
            Some(Err(fault)) => {
                return Ok((Choice::Stay(Why::PolicyFault), self.fit_for_journal(fault.to_string(), letter)));
            }
            // A follower is brought along whatever the filter says, and the edit is not meant for it.
            None if let Some(body) = plan.edited_body()
                && plan.filter.matches(letter, self.first_began) =>
            {
                (RedriveAction::Repair(body.into()), String::new())
            }
            None if plan.redrive().is_some() => (RedriveAction::Redrive, String::new()),
            None => (RedriveAction::Discard, String::new()),
        };
        let choice = match (plan.redrive(), action) {
            (Some(redrive), RedriveAction::Repair(body)) => self.guard(letter, redrive, origin, Some(body)).await?,
            // A parked key waits for each of its followers, whatever the policy thinks of them.
            (Some(redrive), action) if follower || action == RedriveAction::Redrive => {
                self.guard(letter, redrive, origin, None).await?
            }
            (Some(_), RedriveAction::Discard) if plan.export.is_none() => stay(Why::DiscardRefused),
            (_, RedriveAction::Discard) if self.is_full() => stay(Why::Limit),
            (_, RedriveAction::Discard) => (Choice::Delete, String::new()),
            _ => stay(Why::Policy),
        };
        Ok(match choice {
            (Choice::Delete, detail) if !detail.is_empty() => (Choice::Delete, detail),
            (
                choice @ (Choice::Replay { .. } | Choice::Delete | Choice::Stay(Why::Policy | Why::DiscardRefused)),
                _,
            ) => (choice, reason),
            guarded => guarded,
        })
    }

    fn ask_policy(&mut self, letter: &Letter, origin: Option<&Origin>) -> Result<Option<Result<Verdict, Fault>>> {
        let Some(session) = &mut self.policy else { return Ok(None) };
        let source = origin.and_then(|origin| origin.as_ref().ok()).map(|source| &*source.info.id);
        let verdict = session.redrive_filter(letter, source, self.began.max(letter.delivery.sent_at));
        if let Err(fault @ (Fault::OutOfFuel | Fault::OutOfMemory)) = &verdict {
            self.costly_faults += 1;
            if self.costly_faults == MOST_COSTLY_FAULTS {
                return Err(Error::Refused(format!("{fault}, {MOST_COSTLY_FAULTS} times")));
            }
        }
        Ok(Some(verdict.map(|verdict| (verdict.action, verdict.reason))))
    }

    /// A policy has read the body, and may repeat it in anything but the name of one of its rules.
    fn fit_for_journal(&self, text: String, letter: &Letter) -> String {
        let is_rule = self.plan.policy.as_ref().is_some_and(|policy| policy.info().rules.contains(&text));
        if is_rule || text.is_empty() { text } else { Mask::new(letter.content()).problem(&text) }
    }

    /// The earlier replay to `to` that left this original. A trial on a staging queue may be repeated.
    fn sent_before(&self, letter: &Letter, to: &Destination, redrive: &Redrive) -> Option<&Kept> {
        let is_this_letter = |kept: &Kept| kept.on_purpose || !self.may_be_twin(letter);
        let earlier = self.kept.get(letter)?.iter().find(|kept| kept.to == to.address && is_this_letter(kept))?;
        let is_trial = redrive.keep && !to.is_source_of(self.queue);
        (!is_trial).then_some(earlier)
    }

    pub(super) fn is_full(&self) -> bool {
        self.plan.limit.is_some_and(|limit| self.chosen >= limit)
    }

    /// Lets a chosen dead letter go, unless a guard objects.
    async fn guard(
        &mut self,
        letter: &Letter,
        redrive: &Redrive,
        origin: Option<Origin>,
        body: Option<String>,
    ) -> Result<Decision> {
        let (follower, repaired, now) = (self.groups.brings(letter), body.is_some(), self.queue.now());
        let held = |why, detail: String| Ok((Choice::Stay(why), detail));
        let to = self.to.clone().map(Ok).or(origin);
        if let Some(Ok(to)) = &to
            && let Some(Kept { run, on_purpose, .. }) = self.sent_before(letter, to, redrive)
        {
            if *on_purpose || redrive.keep {
                return held(Why::AwaitsClear, run.clone());
            }
            return Ok((Choice::Delete, format!("already replayed by {run}, which was cut short")));
        }
        if !follower && self.automatic.as_ref().is_some_and(|automatic| automatic.tried_lately(letter, now)) {
            return Ok(stay(Why::TriedLately));
        }
        if self.is_full() && !follower {
            return Ok(stay(Why::Limit));
        }
        if self.groups.is_blocked(letter.content().group.as_deref()) {
            return Ok(stay(Why::Behind));
        }
        let to = match to {
            Some(Ok(to)) => to,
            _ if let Some(report) = letter.undelivered() => return held(Why::NoWayBack, report.way_back()),
            Some(Err(doubt)) => return held(Why::UnprovenSource, doubt),
            None => return Ok(stay(Why::UnknownOrigin)),
        };
        if to.reaches_others() && !redrive.all_consumers {
            return held(Why::ReachesOthers, queue_name(&to.address).into());
        }
        let replay = match Replay::new(letter, body, to, &self.run, now) {
            Ok(replay) => replay,
            Err(fault) => return held(Why::Refused, fault),
        };
        let uncounted = match &replay.bare {
            Some(hash) => self.past.bare_replays(hash, &self.run).await?,
            None => 0,
        };
        let redrives = letter.redrives().max(uncounted);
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
        if !self.groups.allows_replay(letter) {
            return held(Why::KeyParked, letter.content().group.clone().unwrap_or_default());
        }
        Ok((Choice::Replay { replay, repaired, follower }, String::new()))
    }
}

type Verdict = (RedriveAction, String);
