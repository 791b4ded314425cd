// Decides what happens to orders that fail.

import { HOUR, MINUTE, SECOND, backoff, isType, park, payload, retry } from "./backstop.mjs";

/** @import { DeadLetter, Failure, History, Message, RedriveVerdict, Verdict } from "./backstop.mjs" */

export const about = {
  describe() {
    return { name: "__NAME__", version: "0.1.0", rules: ["ledger-closed", "express-out-of-stock", "out-of-stock"] };
  },
};

export const classifier = {
  /**
   * @param {Failure} failure
   * @param {Message} message
   * @param {History} history
   * @returns {Verdict | undefined}
   */
  classify(failure, message, history) {
    if (isType(failure, "LedgerClosed")) {
      return park("ledger-closed");
    }
    if (isType(failure, "OutOfStock")) {
      const verdict =
        payload(message)?.shipping === "express"
          ? retry("express-out-of-stock", backoff(5 * SECOND, 5 * MINUTE, 10), failure, history)
          : retry("out-of-stock", [MINUTE, 10 * MINUTE, HOUR], failure, history);
      return { ...verdict, signOfOutage: false };
    }
    // The stock rules decide.
    return undefined;
  },
};

export const redriver = {
  /**
   * @param {DeadLetter} letter
   * @returns {RedriveVerdict}
   */
  redriveFilter(letter) {
    return letter.context?.rule === "ledger-closed"
      ? { action: { tag: "redrive" }, reason: "the ledger is open again" }
      : { action: { tag: "keep" }, reason: "it failed for another reason" };
  },
};
