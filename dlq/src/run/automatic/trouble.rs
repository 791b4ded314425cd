//! Whether the consumer is in an outage, as far as a redrive is concerned.

use std::time::Duration;

use backstop_engine::{Depth, Incident, Outage, Timestamp};

/// A breaker whose probe is this late has had no message to try. A wave of one is then its probe.
const STALE_PROBE: Duration = Duration::from_mins(15);
/// The guard keeps no message back for an incident for longer.
const LONGEST_INCIDENT: Duration = Duration::from_hours(12);

/// What one guard last said. Only failures bring it up to date, so it may outlast the fix.
#[derive(Clone, Debug, Default)]
pub(super) struct Trouble {
    pub(super) outage: Option<Outage>,
    pub(super) incidents: Vec<Incident>,
}

impl Trouble {
    /// `source` is what the consumer's queue holds, and `run_began` is None if no run is under way.
    pub(super) fn holds_replays(&self, source: Option<Depth>, run_began: Option<Timestamp>, now: Timestamp) -> bool {
        // Trouble keeps its victims on the queue.
        if source.is_some_and(|depth| depth.total() == 0) {
            return false;
        }
        let is_open = self.outage.is_some_and(|outage| now.since(outage.next_probe) < STALE_PROBE);
        // An older incident is most likely the one that parked these dead letters.
        let is_new = |incident: &Incident| {
            run_began.is_some_and(|began| incident.since > began) && now.since(incident.since) < LONGEST_INCIDENT
        };
        is_open || self.incidents.iter().any(is_new)
    }
}
