//! The stock policy: the rule evaluator as a component. Its rules arrive as settings.

use std::cell::OnceCell;

use backstop_policy::{DeadLetter, Failure, History, Info, Message, Policy, RedriveVerdict, Verdict, export_policy};
use backstop_rules::Rules;

/// The SDK exports world `policy`; this adds `setup`, which makes it `configured-policy`.
#[allow(missing_docs, unreachable_pub, dead_code, unused_imports)]
mod setup {
    wit_bindgen::generate!({
        path: "../sdk/wit",
        inline: "package backstop:stock; world settings { export backstop:policy/setup@1.0.0; }",
        world: "backstop:stock/settings",
        generate_all,
    });
}

thread_local! {
    static RULES: OnceCell<Rules<'static>> = const { OnceCell::new() };
}

struct Stock;

fn with_rules<T>(answer: impl FnOnce(&Rules<'_>) -> T) -> T {
    RULES.with(|rules| answer(rules.get().expect("`configure` comes first")))
}

impl setup::exports::backstop::policy::setup::Guest for Stock {
    fn configure(settings: Vec<u8>) -> Result<(), String> {
        let loaded = Rules::load(settings.leak()).map_err(|error| error.to_string())?;
        RULES.with(|rules| rules.set(loaded).map_err(|_| "this instance already has its settings".into()))
    }
}

impl Policy for Stock {
    fn describe() -> Info {
        with_rules(|rules| rules.describe())
    }

    fn classify(failure: &Failure, message: &Message, history: &History) -> Option<Verdict> {
        with_rules(|rules| rules.classify(failure, message, history))
    }

    fn redrive_filter(letter: &DeadLetter) -> RedriveVerdict {
        with_rules(|rules| rules.redrive_filter(letter))
    }
}

export_policy!(Stock);

#[cfg(target_arch = "wasm32")]
setup::export!(Stock with_types_in setup);
