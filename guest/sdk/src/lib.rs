//! Write a Backstop policy in Rust: implement [`Policy`] and name it in [`export_policy!`].
//!
//! ```
//! use backstop_policy::testing::Case;
//! use backstop_policy::{Action, Failure, History, Info, Message, Policy, Verdict, export_policy};
//!
//! struct Orders;
//!
//! impl Policy for Orders {
//!     fn describe() -> Info {
//!         Info::new("orders", "1", ["ledger"])
//!     }
//!
//!     fn classify(failure: &Failure, _: &Message, _: &History) -> Option<Verdict> {
//!         failure.is_type("LedgerClosed").then(|| Verdict::park("ledger"))
//!     }
//! }
//!
//! export_policy!(Orders);
//!
//! let verdict = Case::new("billing.LedgerClosed", "March is closed").classify::<Orders>();
//! assert_eq!(verdict.unwrap().action, Action::Park);
//! ```

mod envelope;
mod extras;
mod failure;
mod json;
mod message;
mod retry;
pub mod testing;
mod verdict;

#[doc(hidden)]
#[allow(missing_docs, unreachable_pub, clippy::too_many_arguments)]
pub mod bindings {
    wit_bindgen::generate!({
        world: "policy",
        additional_derives: [PartialEq, Eq, serde::Serialize, serde::Deserialize],
        generate_unused_types: true,
        pub_export_macro: true,
        export_macro_name: "export_world",
    });
}

use bindings::exports::backstop::policy::{about, classifier, redriver, types};
pub use envelope::{Layers, S3Object};
pub use failure::type_names;
pub use retry::{Delays, Retry, hours, minutes, seconds};
pub use types::{
    Action, Attribute, AttributeValue, Cause, Class, Context, DeadLetter, Failure, History, Info, Message, Millis,
    RedriveAction, RedriveVerdict, Stage, Verdict,
};

/// A policy: pure functions, with no clock, randomness, files or network.
pub trait Policy {
    /// Its name, its version and the rule names that it answers with.
    fn describe() -> Info;

    /// Decides what happens to a failed message. `None` leaves it to the stock rules.
    fn classify(_failure: &Failure, _message: &Message, _history: &History) -> Option<Verdict> {
        None
    }

    /// Decides whether a dead letter goes back to its queue.
    fn redrive_filter(_letter: &DeadLetter) -> RedriveVerdict {
        RedriveVerdict::keep("the policy has no redrive filter")
    }
}

impl<P: Policy> about::Guest for P {
    fn describe() -> Info {
        <P as Policy>::describe()
    }
}

impl<P: Policy> classifier::Guest for P {
    fn classify(failure: Failure, message: Message, history: History) -> Option<Verdict> {
        <P as Policy>::classify(&failure, &message, &history)
    }
}

impl<P: Policy> redriver::Guest for P {
    fn redrive_filter(letter: DeadLetter) -> RedriveVerdict {
        <P as Policy>::redrive_filter(&letter)
    }
}

/// Makes a [`Policy`] the exports of the component. Use it once, in a `cdylib` crate.
///
/// On other targets than WebAssembly it exports nothing, so plain `cargo test` works.
#[macro_export]
macro_rules! export_policy {
    ($policy:ident) => {
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::export_world!($policy with_types_in $crate::bindings);

        // Keeps a private policy from being reported as dead code in native builds.
        const _: fn() -> $crate::Info = <$policy as $crate::Policy>::describe;
    };
}
