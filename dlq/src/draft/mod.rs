//! Drafts the rule that would treat a cause differently, and tries it on a snapshot.

mod rule;

use backstop_engine::{RedriveAction, Timestamp};
use backstop_host::{Diff, DiffSummary, Policy, STOCK_WASM, Session, with_settings};
use serde::Serialize;

use self::rule::Rule;
pub use self::rule::Treatment;
use crate::{Choice, Error, Filter, JudgedCause, Letter, Result, Snapshot};

/// How many letters of the cause itself are tried, and how many of each of the largest other causes.
const OWN_SAMPLE: usize = 100;
const OTHER_SAMPLE: usize = 10;
const MOST_OTHER_CAUSES: usize = 30;

/// A rule, and what it would do to a sample of the dead letters.
#[derive(Clone, Debug, Serialize)]
pub struct Draft {
    /// The rule, in TOML. It is meant to go ahead of all others.
    pub rule: String,
    /// What it does.
    pub treatment: Treatment,
    /// Whether the cause has an error on record. Without one, only a redrive rule can know it.
    pub has_error: bool,
    /// How much of its own cause it catches.
    pub own: Catch,
    /// The other causes that it catches too.
    pub others: Vec<Catch>,
    /// How many of the smallest causes were not tried.
    pub untried_causes: usize,
    /// The version of the policy that it was compared with.
    pub compared_with: String,
    /// Whether that is the policy that parked the cause, as far as its example shows.
    pub is_their_policy: bool,
    /// How the verdicts on what it caught would change. A redrive rule changes none.
    #[serde(flatten)]
    pub verdicts: DiffSummary,
}

/// How much of one cause a rule matches.
#[derive(Clone, Debug, Serialize)]
pub struct Catch {
    /// The cause's [id](JudgedCause::id).
    pub id: String,
    /// The cause.
    #[serde(flatten)]
    pub cause: JudgedCause,
    /// How many letters it has.
    pub count: usize,
    /// How many of those were tried.
    pub tried: usize,
    /// How many of those the rule matches.
    pub caught: usize,
}

impl Snapshot {
    /// Drafts a rule for a cause, and compares its verdicts with those of `current`. With no
    /// `treatment`, it retries what was parked at once, and parks at once what was retried.
    pub fn draft(&self, cause_id: &str, treatment: Option<Treatment>, current: &Policy) -> Result<Draft> {
        let mut causes = self.choose(&Filter::default())?.by_cause();
        let place = causes.iter().position(|(cause, _)| cause.id() == cause_id);
        let missing = || Error::Refused(format!("none of the dead letters seen has the cause {cause_id}"));
        let (cause, letters) = causes.remove(place.ok_or_else(missing)?);
        let example = letters.sample(1).next().ok_or_else(missing)??;
        let treatment = treatment.unwrap_or_else(|| Treatment::other_than_now(cause));
        let rule = Rule::new(cause, example.error(), treatment)?;

        let drafted = build(&rule)?;
        let (session, diff) = (drafted.session(), Diff::new(current, &drafted));
        let mut trial = Trial { rule: &rule, treatment, now: self.queue().now(), session, diff };
        let own = trial.catch(cause, &letters, OWN_SAMPLE)?;
        let mut others = Vec::new();
        for (cause, letters) in causes.iter().take(MOST_OTHER_CAUSES) {
            others.extend(Some(trial.catch(cause, letters, OTHER_SAMPLE)?).filter(|catch| catch.caught > 0));
        }
        Ok(Draft {
            verdicts: trial.diff.finish(),
            rule: rule.toml,
            treatment,
            has_error: example.error().is_some(),
            own,
            others,
            untried_causes: causes.len().saturating_sub(MOST_OTHER_CAUSES),
            is_their_policy: example.parked().is_some_and(|context| context.policy == *current.version()),
            compared_with: current.version().to_string(),
        })
    }
}

fn build(rule: &Rule) -> Result<Policy> {
    let unfit = |fault: String| Error::Refused(format!("no rule could be drafted for this cause: {fault}"));
    let settings = backstop_rules::compile(&rule.toml).map_err(|error| unfit(error.to_string()))?;
    with_settings(STOCK_WASM, &settings).and_then(|wasm| Policy::load(&wasm)).map_err(|error| unfit(error.to_string()))
}

struct Trial<'a> {
    rule: &'a Rule,
    treatment: Treatment,
    now: Timestamp,
    session: Session,
    diff: Diff,
}

impl Trial<'_> {
    fn catch(&mut self, cause: &JudgedCause, letters: &Choice<'_>, sample: usize) -> Result<Catch> {
        let mut catch = Catch { id: cause.id(), cause: cause.clone(), count: letters.len(), tried: 0, caught: 0 };
        for letter in letters.sample(sample) {
            catch.tried += 1;
            catch.caught += usize::from(self.catches(letter?));
        }
        Ok(catch)
    }

    /// What the rule does not match is left to the current policy, so only what it does is compared.
    fn catches(&mut self, letter: Letter) -> bool {
        if self.treatment == Treatment::Redrive {
            let verdict = self.session.redrive_filter(&letter, letter.source(), self.now);
            return verdict.is_ok_and(|verdict| verdict.action == RedriveAction::Redrive);
        }
        let Some(recorded) = letter.into_recorded() else { return false };
        let is_caught = self.session.classify(&recorded.case).is_ok_and(|verdict| verdict.rule == self.rule.name);
        if is_caught {
            self.diff.add(&recorded);
        }
        is_caught
    }
}
