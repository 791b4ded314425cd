"""Decides what happens to orders that fail. componentize-py generates `wit_world` during the build."""

import json

from wit_world.exports import types

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE

EXPRESS_WAITS = [min(5 * SECOND * 2**step, 5 * MINUTE) for step in range(9)]
STANDARD_WAITS = [MINUTE, 10 * MINUTE, HOUR]


class Types:
    """The contract exports its types as an interface with no functions."""


class About:
    def describe(self) -> types.Info:
        return types.Info("__NAME__", "0.1.0", ["ledger-closed", "express-out-of-stock", "out-of-stock"])


class Classifier:
    def classify(self, failure: types.Failure, message: types.Message, history: types.History) -> types.Verdict | None:
        if failure.error_type == "LedgerClosed":
            park = types.Action_Park()
            return types.Verdict(types.Class.PERMANENT, park, "ledger-closed", sign_of_outage=True, attempt_limit=None)
        if failure.error_type == "OutOfStock":
            if payload(message.body).get("shipping") == "express":
                return wait_for_stock("express-out-of-stock", EXPRESS_WAITS, history.attempts)
            return wait_for_stock("out-of-stock", STANDARD_WAITS, history.attempts)
        # The stock rules decide.
        return None


class Redriver:
    def redrive_filter(self, letter: types.DeadLetter) -> types.RedriveVerdict:
        if letter.context and letter.context.rule == "ledger-closed":
            return types.RedriveVerdict(types.RedriveAction_Redrive(), "the ledger is open again")
        return types.RedriveVerdict(types.RedriveAction_Keep(), "it failed for another reason")


def wait_for_stock(rule: str, waits: list[int], attempts: int) -> types.Verdict:
    """Retries once after each of these waits, and then parks."""
    action = types.Action_RetryAfter(waits[attempts - 1]) if attempts <= len(waits) else types.Action_Park()
    return types.Verdict(types.Class.TRANSIENT, action, rule, sign_of_outage=False, attempt_limit=len(waits) + 1)


def payload(body: bytes | str) -> dict[str, object]:
    """The JSON object that the producer sent, inside any SNS envelope, or an empty one."""
    try:
        value = json.loads(body)
    except ValueError:
        return {}
    if not isinstance(value, dict):
        return {}
    if value.get("Type") == "Notification" and isinstance(value.get("Message"), str):
        return payload(value["Message"])
    return value
