//! Which messages are sent when, and what the dependency makes of each.

use std::time::Duration;

const SEED: u64 = 7;

/// What goes wrong when the dependency is called for an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    /// The order is refused as invalid, for ever.
    Invalid,
    /// The call is never answered, for ever.
    AlwaysHangs,
    /// The call gets a 503, until this long after the start.
    UnavailableUntil(Duration),
    /// The call is never answered, until this long after the start.
    HangsUntil(Duration),
    /// The order is charged, but the first notice of it is refused as invalid.
    NoticeRefusedOnce,
}

/// One message. Its number is its place in the traffic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Order {
    pub(super) sent_after: Duration,
    /// Used on FIFO only.
    pub(super) group: usize,
    pub(super) trouble: Option<Trouble>,
}

impl Order {
    /// Whether it could be handled, if only later.
    pub(super) fn is_healthy(&self) -> bool {
        !matches!(self.trouble, Some(Trouble::Invalid | Trouble::AlwaysHangs))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Traffic {
    /// For choosing cells.
    pub(super) name: &'static str,
    /// For the table.
    pub(super) title: &'static str,
    pub(super) orders: Vec<Order>,
}

impl Traffic {
    /// The kinds that every handler meets. Plain SQS outlasts 12 minutes of trouble, so it rides out the partial
    /// outage, and the total one for the later half of the messages. That leaves Backstop room to do worse.
    pub(super) fn compared() -> [Self; 5] {
        let kind = |name, title| Self { name, title, ..Self::bursts(4, 10, Duration::from_mins(5)).in_groups(3) };
        [
            kind("healthy", "Healthy"),
            kind("poison", "Poison").troubling(4, Trouble::Invalid),
            kind("partial", "Partial outage").troubling(13, Trouble::UnavailableUntil(Duration::from_mins(11))),
            kind("total", "Total outage").troubling(40, Trouble::UnavailableUntil(Duration::from_secs(1170))),
            kind("hangs", "Hangs").troubling(6, Trouble::HangsUntil(Duration::from_secs(450))),
        ]
    }

    /// Healthy orders of one group, all waiting at the start.
    pub(super) fn backlog(size: usize) -> Self {
        Self::bursts(1, size, Duration::ZERO)
    }

    /// Healthy orders of one group, sent `size` at a time.
    pub(super) fn bursts(count: u32, size: usize, gap: Duration) -> Self {
        let burst = |place| vec![Order { sent_after: gap * place, group: 0, trouble: None }; size];
        Self { name: "special", title: "Special", orders: (0..count).flat_map(burst).collect() }
    }

    pub(super) fn in_groups(mut self, count: usize) -> Self {
        let mut dice = fastrand::Rng::with_seed(SEED);
        self.orders.iter_mut().for_each(|order| order.group = dice.usize(..count));
        self
    }

    /// Gives `count` orders, drawn by the seed, this trouble.
    pub(super) fn troubling(mut self, count: usize, trouble: Trouble) -> Self {
        for order in fastrand::Rng::with_seed(SEED).choose_multiple(&mut self.orders, count) {
            order.trouble = Some(trouble);
        }
        self
    }

    pub(super) fn troubling_order(mut self, number: usize, trouble: Trouble) -> Self {
        self.orders[number].trouble = Some(trouble);
        self
    }
}
