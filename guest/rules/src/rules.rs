//! Compiled rules as a policy.

use backstop_policy::{Action, DeadLetter, Failure, History, Info, Message, RedriveVerdict, Verdict};

use crate::LoadError;
use crate::facts::{Facts, Past};
use crate::format::{Compiled, Disposal, STOCK_PREFIX, Step, Treatment};
use crate::rule_set::RuleSet;

/// Compiled rules, ready to answer.
pub struct Rules<'a> {
    name: &'a str,
    version: &'a str,
    classify: RuleSet<'a, Treatment>,
    redrive: RuleSet<'a, Disposal>,
}

impl<'a> Rules<'a> {
    /// Reads what the compiler wrote. It is quick: each rule is decoded when it is first needed.
    pub fn load(compiled: &'a [u8]) -> Result<Self, LoadError> {
        let Compiled { name, version, classify, redrive } = Compiled::decode(compiled)?;
        Ok(Self { name, version, classify: RuleSet::new(classify), redrive: RuleSet::new(redrive) })
    }

    /// The policy's name and version, and the names of the user's rules ahead of the stock ones.
    pub fn describe(&self) -> Info {
        let classifying = self.classify.rules().map(|rule| rule.name.as_str());
        let (stock, own): (Vec<_>, Vec<_>) = classifying.partition(|name| name.starts_with(STOCK_PREFIX));
        let redriving = self.redrive.rules().map(|rule| rule.name.as_str());
        Info::new(self.name, self.version, own.into_iter().chain(redriving).chain(stock))
    }

    /// The verdict of the first `[[rule]]` that matches. The last stock rule matches everything.
    pub fn classify(&self, failure: &Failure, message: &Message, history: &History) -> Option<Verdict> {
        let facts = Facts::new(Some(failure), message, Past::Failing(history));
        let rule = self.classify.first_match(&facts)?;
        let Treatment { class, ref step, sign_of_outage } = rule.outcome;
        let verdict = match step {
            Step::Retry(retry) => retry.verdict(&rule.name, class, history, facts.retry_after()),
            Step::Park => Verdict::new(&rule.name, class, Action::Park),
            Step::Discard => Verdict::new(&rule.name, class, Action::Discard),
        };
        Some(Verdict { sign_of_outage, ..verdict })
    }

    /// The verdict of the first `[[redrive]]` rule that matches. With none, the dead letter stays.
    pub fn redrive_filter(&self, letter: &DeadLetter) -> RedriveVerdict {
        if self.redrive.rules().len() == 0 {
            return RedriveVerdict::keep("the policy has no [[redrive]] rules");
        }
        let failure = letter.context.as_ref().and_then(|context| context.failure.as_ref());
        let Some(rule) = self.redrive.first_match(&Facts::new(failure, &letter.message, Past::Parked(letter))) else {
            return RedriveVerdict::keep("no [[redrive]] rule matches");
        };
        let reason = match &rule.outcome.reason {
            Some(reason) => [&rule.name, ": ", reason].concat(),
            None => rule.name.clone(),
        };
        RedriveVerdict { action: rule.outcome.action.clone(), reason }
    }
}
