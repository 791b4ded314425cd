//! The tests that every broker must pass. They run the real worker and the real dead-letter library
//! against it, in real time, with waits of a second or two.
//!
//! A broker's test binary implements [`Fixture`], and then:
//!
//! ```text
//! backstop_conformance::suite!(MyFixture);
//! ```

#[doc(hidden)]
pub mod cases;
mod consumer;
mod fixture;
mod policy;
mod rig;

pub use async_trait::async_trait;
pub use fixture::{Connection, Fixture, Spec};

/// Makes a `#[test]` of each case, for a type that implements [`Fixture`].
#[macro_export]
macro_rules! suite {
    ($fixture:ty) => {
        $crate::suite!(@cases $fixture:
            handled_messages_do_not_come_again,
            two_workers_share_a_queue,
            a_retry_waits_and_keeps_its_id,
            a_long_wait_delays_no_other_message,
            a_permanent_failure_is_parked_at_once,
            retries_end_in_a_park,
            groups_keep_their_order_through_retries,
            a_group_goes_on_after_a_park,
            an_outage_does_not_drain_the_queue,
            a_crash_loses_neither_running_nor_waiting_messages,
            a_summary_groups_by_cause_and_changes_nothing,
            a_redrive_sends_back_only_what_was_chosen,
            an_automatic_redrive_stops_at_returns_and_widens_after_a_fix,
            retries_and_redrives_reach_no_other_consumer,
            bytes_survive_every_trip
        );
    };
    (@cases $fixture:ty: $($case:ident),*) => {
        $(
            #[test]
            fn $case() {
                $crate::cases::run($crate::cases::$case::<$fixture>());
            }
        )*
    };
}
