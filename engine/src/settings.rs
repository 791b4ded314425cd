//! The operator's settings, and the variable that sets each.

use std::str::FromStr;
use std::time::Duration;

use crate::{SettingError, Vars};

const USUAL_MAX_ATTEMPTS: u32 = 100;

/// What happens to a FIFO group when one of its messages must be parked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive, parse_err_ty = String, parse_err_fn = crate::text::one_of::<Order>)]
pub enum Order {
    /// The rest of the group goes on without it, as in plain SQS.
    #[default]
    Continue,
    /// The group waits, and the message is parked only when SQS would take it anyway.
    Stall,
    /// Later messages of the group follow it into the dead-letter queue, unrun.
    ParkKey,
    /// Keys are not kept in order, on a broker that leaves that to its consumer.
    None,
}

/// What makes two messages the same piece of work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IdempotencyKey {
    /// The first message id, which survives Backstop's copies and redrives.
    MessageId,
    /// A field of the JSON body, as a dotted path such as `order.id`.
    Field(String),
}

impl FromStr for IdempotencyKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('.') {
            None if text.eq_ignore_ascii_case("message-id") => Ok(Self::MessageId),
            Some((root, path)) if root.eq_ignore_ascii_case("body") && !path.split('.').any(str::is_empty) => {
                Ok(Self::Field(path.into()))
            }
            _ => Err("use message-id, or a field such as body.order.id".into()),
        }
    }
}

/// The operator's ceilings and choices. No policy can override them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// Most handler calls at once within a batch.
    pub concurrency: usize,
    /// Longest that one handler call may take, short of the batch's own deadline.
    pub handler_timeout: Option<Duration>,
    /// Most quick retries within one attempt.
    pub quick_retries: u32,
    /// Most attempts, whatever the policy says.
    pub max_attempts: u32,
    /// Longest to keep retrying, whatever the policy says.
    pub max_age: Option<Duration>,
    /// Longest wait between attempts.
    pub max_delay: Duration,
    /// The most that is added to a wait at random, as a share of it.
    pub jitter: f64,
    /// Whether a policy may delete messages.
    pub allow_discard: bool,
    /// What parking does to a FIFO group.
    pub order: Order,
    /// Turns on idempotency.
    pub idempotency: Option<IdempotencyKey>,
    /// How long a handled message is remembered.
    pub idempotency_window: Duration,
    /// Recorded in dead letters.
    pub consumer_version: String,
    /// Whether logs may hold bodies and unmasked error text.
    pub log_bodies: bool,
    /// Whether decisions are only logged, and not carried out.
    pub observing: bool,
    /// The outage guard.
    pub guard: GuardSettings,
}

/// The thresholds of the outage guard.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GuardSettings {
    /// Whether the breaker and the park budget apply.
    pub enabled: bool,
    /// How many recent messages the breaker looks at.
    pub samples: usize,
    /// The share of them that must fail to open it.
    pub failure_share: f64,
    /// The time between probes while it is open.
    pub probe_interval: Duration,
    /// The shortest hold.
    pub min_hold: Duration,
    /// How long a FIFO message's remaining receives are stretched to last.
    pub fifo_hold_out: Duration,
    /// How many parks can come in a row.
    pub park_budget: u32,
    /// How many parks each success earns.
    pub parks_per_success: f64,
    /// How long it takes to earn one park with no successes.
    pub park_refill: Duration,
    /// Whether no other instance consumes the queue, so that the whole budget is this one's from the start.
    pub only_consumer: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 10,
            handler_timeout: None,
            quick_retries: 2,
            max_attempts: USUAL_MAX_ATTEMPTS,
            max_age: None,
            max_delay: Duration::from_hours(12),
            jitter: 0.2,
            allow_discard: false,
            order: Order::Continue,
            idempotency: None,
            // A duplicate can sit 14 days in the queue and 14 more in the dead-letter queue.
            idempotency_window: Duration::from_hours(30 * 24),
            consumer_version: String::new(),
            log_bodies: false,
            observing: false,
            guard: GuardSettings {
                enabled: true,
                samples: 20,
                failure_share: 0.9,
                probe_interval: Duration::from_secs(30),
                min_hold: Duration::from_mins(1),
                fifo_hold_out: Duration::from_hours(1),
                park_budget: 20,
                parks_per_success: 0.5,
                park_refill: Duration::from_mins(7),
                only_consumer: false,
            },
        }
    }
}

impl Settings {
    /// These settings, with whatever `vars` sets.
    ///
    /// ```
    /// # use backstop_engine::{Order, Settings, Vars};
    /// let vars = Vars::from_iter([("BACKSTOP_ORDER", "stall")]);
    /// assert_eq!(Settings::default().overridden_by(&vars).unwrap().order, Order::Stall);
    /// ```
    pub fn overridden_by(self, vars: &Vars) -> Result<Self, SettingError> {
        let guard = self.guard;
        Ok(Self {
            concurrency: vars.number("BACKSTOP_CONCURRENCY", 1..=500)?.unwrap_or(self.concurrency),
            handler_timeout: vars.duration("BACKSTOP_HANDLER_TIMEOUT")?.or(self.handler_timeout),
            quick_retries: vars.number("BACKSTOP_QUICK_RETRIES", 0..=10)?.unwrap_or(self.quick_retries),
            max_attempts: vars.number("BACKSTOP_MAX_ATTEMPTS", 1..=100_000)?.unwrap_or(self.max_attempts),
            max_age: vars.duration("BACKSTOP_MAX_AGE")?.or(self.max_age),
            max_delay: vars.duration("BACKSTOP_MAX_DELAY")?.unwrap_or(self.max_delay),
            jitter: vars.number("BACKSTOP_JITTER", 0.0..=1.0)?.unwrap_or(self.jitter),
            allow_discard: vars.switch("BACKSTOP_ALLOW_DISCARD")?.unwrap_or(self.allow_discard),
            order: vars.parse("BACKSTOP_ORDER", str::parse)?.unwrap_or(self.order),
            idempotency: vars.parse("BACKSTOP_IDEMPOTENCY", str::parse)?.or(self.idempotency),
            idempotency_window: vars.duration("BACKSTOP_IDEMPOTENCY_WINDOW")?.unwrap_or(self.idempotency_window),
            consumer_version: vars.text("BACKSTOP_CONSUMER_VERSION").map_or(self.consumer_version, Into::into),
            log_bodies: vars.switch("BACKSTOP_LOG_BODIES")?.unwrap_or(self.log_bodies),
            observing: self.observing,
            guard: GuardSettings {
                enabled: vars.switch("BACKSTOP_GUARD")?.unwrap_or(guard.enabled),
                samples: vars.number("BACKSTOP_BREAKER_SAMPLES", 1..=100_000)?.unwrap_or(guard.samples),
                failure_share: vars.number("BACKSTOP_BREAKER_SHARE", 0.01..=1.0)?.unwrap_or(guard.failure_share),
                probe_interval: vars.duration("BACKSTOP_PROBE_INTERVAL")?.unwrap_or(guard.probe_interval),
                min_hold: vars.duration("BACKSTOP_MIN_HOLD")?.unwrap_or(guard.min_hold),
                fifo_hold_out: vars.duration("BACKSTOP_FIFO_HOLD_OUT")?.unwrap_or(guard.fifo_hold_out),
                park_budget: vars.number("BACKSTOP_PARK_BUDGET", 1..=u32::MAX)?.unwrap_or(guard.park_budget),
                parks_per_success: vars
                    .number("BACKSTOP_PARKS_PER_SUCCESS", 0.0..=1000.0)?
                    .unwrap_or(guard.parks_per_success),
                park_refill: vars.duration("BACKSTOP_PARK_REFILL")?.unwrap_or(guard.park_refill),
                only_consumer: guard.only_consumer,
            },
        })
    }

    /// Unless the operator has chosen it, the ceiling is never below what the queue itself would give.
    pub(crate) fn attempt_ceiling(&self, max_receives: Option<u32>) -> u32 {
        match self.max_attempts {
            USUAL_MAX_ATTEMPTS => USUAL_MAX_ATTEMPTS.max(max_receives.unwrap_or(0)),
            chosen => chosen,
        }
    }

    /// Whether these settings need a state store.
    pub fn needs_store(&self) -> bool {
        self.idempotency.is_some() || self.order == Order::ParkKey
    }
}
