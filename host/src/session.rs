//! A run of questions to one policy.

use async_trait::async_trait;
use backstop_engine::{Case, Classifier, Message, PolicyAnswer, RedriveVerdict, Timestamp, Verdict};

use crate::sandbox::{Instance, Interrupt};
use crate::{Fault, MAX_FUEL, Policy};

/// How often a policy may run out of fuel or memory in one batch. Each time costs up to a second.
const COSTLY_FAULTS: u32 = 3;

/// Stands for a rule name that a policy made up. Names are logged, and that one could be part of a body.
const UNDECLARED_RULE: &str = "undeclared-rule";

/// What the last call cost, and who answered it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Fuel, at about one unit an instruction. The same call to a new instance always uses the same.
    pub fuel: u64,
    /// The size of the policy's memory afterwards.
    pub memory_bytes: usize,
    /// Whether the policy left the failure to the stock rules.
    pub left_to_stock: bool,
}

/// A sandbox for one policy. Its instance starts at the first call, and again after a fault.
pub struct Session {
    policy: Policy,
    interrupt: Interrupt,
    instance: Option<Instance>,
    stock: Option<Box<Session>>,
    usage: Usage,
    costly_faults: u32,
}

impl Session {
    pub(crate) fn new(policy: Policy, interrupt: Interrupt) -> Self {
        Self { policy, interrupt, instance: None, stock: None, usage: Usage::default(), costly_faults: 0 }
    }

    /// Asks what to do about a failure. What the policy leaves open, the stock rules decide.
    pub fn classify(&mut self, case: &Case) -> Result<Verdict, Fault> {
        self.classify_on(case, MAX_FUEL)
    }

    /// Asks what to do with a dead letter that came from the queue `source`, if that is known.
    pub fn redrive_filter(
        &mut self,
        message: &Message,
        source: Option<&str>,
        now: Timestamp,
    ) -> Result<RedriveVerdict, Fault> {
        self.call(|instance| instance.redrive_filter(message, source.unwrap_or_default(), now))
    }

    /// What the last call cost.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Like [`classify`](Self::classify), but gives up on a policy that keeps hitting its limits.
    pub(crate) fn classify_in_batch(&mut self, case: &Case) -> Result<Verdict, Fault> {
        if self.costly_faults == COSTLY_FAULTS {
            return Err(Fault::Suspended);
        }
        let verdict = self.classify(case);
        self.costly_faults += u32::from(matches!(verdict, Err(Fault::OutOfFuel | Fault::OutOfMemory)));
        verdict
    }

    /// What stops this session from another thread.
    pub(crate) fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// Whether a call would find an instance already started.
    pub(crate) fn is_warm(&self) -> bool {
        self.instance.is_some()
    }

    pub(crate) fn classify_on(&mut self, case: &Case, fuel: u64) -> Result<Verdict, Fault> {
        if let Some(mut verdict) = self.call(|instance| instance.classify(case, fuel))? {
            if !self.policy.declares(&verdict.rule) {
                verdict.rule = UNDECLARED_RULE.into();
            }
            return Ok(verdict);
        }
        let stock = match &mut self.stock {
            Some(stock) => stock,
            empty => {
                let policy = Policy::stock().map_err(|why| Fault::NotLoaded(why.to_string()))?;
                empty.insert(Session::new(policy, self.interrupt.clone()).into())
            }
        };
        let verdict = stock.call(|instance| instance.classify(case, fuel));
        self.usage.fuel += stock.usage.fuel;
        self.usage.left_to_stock = true;
        verdict?.ok_or_else(|| Fault::BadReply("the stock rules gave no verdict".into()))
    }

    fn call<T>(&mut self, ask: impl FnOnce(&mut Instance) -> Result<T, Fault>) -> Result<T, Fault> {
        self.usage = Usage::default();
        let instance = match &mut self.instance {
            Some(instance) => instance,
            empty => empty.insert(self.policy.start(&self.interrupt)?),
        };
        let reply = ask(instance);
        self.usage = Usage { fuel: instance.fuel_used(), memory_bytes: instance.memory_bytes(), left_to_stock: false };
        if reply.is_err() {
            self.instance = None;
        }
        reply
    }
}

#[async_trait]
impl Classifier for Session {
    async fn classify(&mut self, case: &Case) -> PolicyAnswer {
        let verdict = self.classify_in_batch(case).map_err(|fault| fault.to_string());
        PolicyAnswer { policy: self.policy.version(), verdict }
    }
}
