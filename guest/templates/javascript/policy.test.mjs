import assert from "node:assert/strict";
import { test } from "node:test";

import { classifier } from "./policy.mjs";

/**
 * The verdict on one failure.
 * @param {string} errorType
 * @param {{body?: unknown, attempts?: number}} [given]
 */
function classify(errorType, { body = {}, attempts = 1 } = {}) {
  return classifier.classify(
    { errorType, message: "", causes: [], stage: "handle" },
    { id: "message-1", source: "orders", body: new TextEncoder().encode(JSON.stringify(body)), attributes: [] },
    { attempts, quickRetries: 0, canRetryNow: true, age: 0, failingFor: 0, redrives: 0 },
  );
}

test("an order waits for stock in tiers", () => {
  assert.deepEqual(classify("OutOfStock", { attempts: 2 })?.action, { tag: "retry-after", val: 600_000 });
  assert.deepEqual(classify("OutOfStock", { attempts: 4 })?.action, { tag: "park" });
});

test("an express order is retried sooner", () => {
  const body = { Type: "Notification", Message: JSON.stringify({ shipping: "express" }) };
  assert.deepEqual(classify("OutOfStock", { body })?.action, { tag: "retry-after", val: 5000 });
});

test("other failures are left to the stock rules", () => {
  assert.equal(classify("TimeoutError"), undefined);
});
