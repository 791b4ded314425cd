// The types of Backstop's policy contract as JavaScript sees them, and helpers for answering.

/**
 * @typedef {"transient" | "throttled" | "permanent" | "unknown"} Class
 * @typedef {"decode" | "handle" | "crash" | "timeout" | "store"} Stage
 * @typedef {{errorType: string, message: string}} Cause
 * @typedef {Cause & {code?: string, status?: number, causes: Cause[], stage: Stage, retryAfter?: number,
 *   statedClass?: Class}} Failure
 * @typedef {{name: string, dataType: string,
 *   value: {tag: "text", val: string} | {tag: "binary", val: Uint8Array}}} Attribute
 * @typedef {{id: string, source: string, body: Uint8Array, attributes: Attribute[], group?: string}} Message
 * @typedef {{attempts: number, quickRetries: number, canRetryNow: boolean, age: number, failingFor: number,
 *   receivesLeft?: number, redrives: number}} History
 * @typedef {{tag: "retry-now" | "park" | "discard"} | {tag: "retry-after", val: number}} Action
 * @typedef {{class: Class, action: Action, rule: string, signOfOutage: boolean, attemptLimit?: number}} Verdict
 * @typedef {{failure?: Failure, class: Class, rule: string, reason: string, attempts: number,
 *   consumerVersion: string, policyVersion: string}} Context
 * @typedef {{message: Message, context?: Context, age: number, redrives: number}} DeadLetter
 * @typedef {{action: {tag: "redrive" | "keep" | "discard"} | {tag: "repair", val: Uint8Array},
 *   reason: string}} RedriveVerdict
 */

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

/**
 * Whether the failure or a cause has this type, with or without its package.
 * @param {Failure} failure
 * @param {string} name
 */
export function isType(failure, name) {
  return [failure, ...failure.causes].some(
    ({ errorType }) => errorType === name || errorType.endsWith(`.${name}`) || errorType.endsWith(`::${name}`),
  );
}

/**
 * The failure is permanent: move the message to the dead-letter queue.
 * @param {string} rule
 * @returns {Verdict}
 */
export function park(rule) {
  return { class: "permanent", action: { tag: "park" }, rule, signOfOutage: true };
}

/**
 * Waits that double from `first` up to `max`, for `attempts` attempts in all.
 * @param {number} first
 * @param {number} max
 * @param {number} attempts
 */
export function backoff(first, max, attempts) {
  return Array.from({ length: attempts - 1 }, (_, step) => Math.min(first * 2 ** step, max));
}

/**
 * Retries once after each of these waits, in milliseconds, and then parks. It honours a retry-after hint.
 * @param {string} rule
 * @param {number[]} waits
 * @param {Failure} failure
 * @param {History} history
 * @returns {Verdict}
 */
export function retry(rule, waits, failure, history) {
  const wait = waits[history.attempts - 1];
  /** @type {Action} */
  const action =
    wait === undefined ? { tag: "park" } : { tag: "retry-after", val: Math.max(wait, failure.retryAfter ?? 0) };
  return { class: "transient", action, rule, signOfOutage: true, attemptLimit: waits.length + 1 };
}

/**
 * What the producer sent, inside any SNS and EventBridge envelopes, or undefined if that is not JSON.
 * @param {Message} message
 * @returns {any}
 */
export function payload(message) {
  try {
    let value = JSON.parse(text(message.body));
    for (;;) {
      if (value?.Type === "Notification" && typeof value.Message === "string") value = JSON.parse(value.Message);
      else if (value?.["detail-type"] !== undefined && value.detail !== undefined) value = value.detail;
      else return value;
    }
  } catch {
    return undefined;
  }
}

/**
 * Decodes UTF-8, or throws. The sandbox has no TextDecoder.
 * @param {Uint8Array} bytes
 */
export function text(bytes) {
  const ARGUMENTS = 8192;
  let raw = "";
  for (let at = 0; at < bytes.length; at += ARGUMENTS) {
    raw += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + ARGUMENTS));
  }
  return decodeURIComponent(escape(raw)).replace(/^\uFEFF/, "");
}
