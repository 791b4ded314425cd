//! Decides what happens to orders that fail.

use backstop_policy::{
    Class, DeadLetter, Failure, History, Info, Message, Policy, RedriveVerdict, Retry, Verdict, export_policy, hours,
    minutes, seconds,
};

struct Orders;

impl Policy for Orders {
    fn describe() -> Info {
        let rules = ["ledger-closed", "express-out-of-stock", "out-of-stock"];
        Info::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"), rules)
    }

    fn classify(failure: &Failure, message: &Message, history: &History) -> Option<Verdict> {
        if failure.is_type("LedgerClosed") {
            return Some(Verdict::park("ledger-closed"));
        }
        if failure.is_type("OutOfStock") {
            let (rule, retry) = match message.field("shipping").as_deref() {
                Some("express") => ("express-out-of-stock", Retry::backoff(seconds(5), minutes(5), 10)),
                _ => ("out-of-stock", Retry::tiers([minutes(1), minutes(10), hours(1)])),
            };
            return Some(retry.verdict(rule, Class::Transient, history, failure.retry_after).no_sign_of_outage());
        }
        // The stock rules decide.
        None
    }

    fn redrive_filter(letter: &DeadLetter) -> RedriveVerdict {
        match &letter.context {
            Some(context) if context.rule == "ledger-closed" => RedriveVerdict::redrive("the ledger is open again"),
            _ => RedriveVerdict::keep("it failed for another reason"),
        }
    }
}

export_policy!(Orders);

#[cfg(test)]
mod tests {
    use backstop_policy::testing::{Case, sns};
    use backstop_policy::{Action, RedriveAction};

    use super::*;

    #[test]
    fn an_order_waits_for_stock_in_tiers() {
        let waits = [minutes(1), minutes(10), hours(1)].map(Action::RetryAfter);
        assert_eq!(Case::new("OutOfStock", "").schedule::<Orders>(), [&waits[..], &[Action::Park]].concat());
    }

    #[test]
    fn an_express_order_is_retried_sooner() {
        let verdict = Case::new("OutOfStock", "").body(sns(r#"{"shipping": "express"}"#)).classify::<Orders>();
        assert_eq!(verdict.unwrap().action, Action::RetryAfter(seconds(5)));
    }

    #[test]
    fn other_failures_are_left_to_the_stock_rules() {
        assert_eq!(Case::new("TimeoutError", "timed out").classify::<Orders>(), None);
    }

    #[test]
    fn orders_for_a_closed_ledger_go_back() {
        let letter = Case::new("LedgerClosed", "").parked("ledger-closed", Class::Permanent);
        assert_eq!(Orders::redrive_filter(&letter).action, RedriveAction::Redrive);
    }
}
