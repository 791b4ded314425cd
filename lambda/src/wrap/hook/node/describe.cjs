// Describes whatever was thrown, as JSON. Libraries are known by their properties, so none is loaded.
'use strict';

const MAX_ERRORS = 32;
const MAX_TEXT = 8192;
/** Powertools gives these to the records behind a failure on a FIFO queue, which it never ran. */
const NOT_RUN = ['SqsFifoShortCircuitError', 'SqsFifoMessageGroupShortCircuitError'];
/** axios and got say less with these than the status does: axios calls a 429 a bad request. */
const VAGUE_CODES = ['ERR_BAD_REQUEST', 'ERR_BAD_RESPONSE', 'ERR_NON_2XX_3XX_RESPONSE'];

/** @param {any} error */
const isNotRun = (error) => NOT_RUN.includes(error?.name);

/**
 * The records' errors, if this is how Powertools says that all of them failed.
 * @param {any} error
 * @returns {unknown[]}
 */
const batchMembers = (error) => listOf(error?.recordErrors).filter((member) => !isNotRun(member));

/** @param {any} error */
function whole(error) {
  // The type stays as the runtime client spells it.
  const type = nameOf(error);
  return { ...describe(error, new Set()), type, fullType: classOf(error), stack: text(error?.stack) };
}

/**
 * @param {any} error
 * @param {Set<unknown>} seen
 * @returns {object}
 */
function describe(error, seen) {
  seen.add(error);
  /** @param {unknown} other */
  const ifNew = (other) => (seen.has(other) || seen.size >= MAX_ERRORS ? [] : [describe(other, seen)]);
  // Validators keep plain descriptions of a value's faults under `errors`, too.
  const members = [...batchMembers(error), ...listOf(error?.errors).filter((member) => member instanceof Error)];
  const name = nameOf(error);
  return {
    type: /^error$/i.test(name) ? (classOf(error) ?? name) : name,
    message: text(error?.message) ?? (typeof error === 'object' ? '' : text(String(error))),
    code: codeOf(error),
    status: statusOf(error),
    retryAfter: retryAfterOf(error),
    errors: members.flatMap(ifNew),
    cause: hasText(error?.cause) ? ifNew(error.cause)[0] : undefined,
  };
}

/** @param {any} cause */
const hasText = (cause) => typeof (cause?.message ?? cause) === 'string';

/** @param {any} error */
const nameOf = (error) => (error instanceof Error || text(error?.stack) ? text(error.name) : undefined) ?? typeof error;

/**
 * Its class, unless a minifier has renamed that, or its name already says more.
 * @param {any} error
 */
function classOf(error) {
  const name = error instanceof Error ? error.constructor.name.replace(/^_/, '') : '';
  return name.length > 3 && name !== 'Error' ? name : undefined;
}

/** @param {any} error */
function codeOf(error) {
  // The AWS SDK names an error after its code.
  if (error?.$fault) return text(error.name);
  const code = text(error?.code);
  return code && VAGUE_CODES.includes(code) && statusOf(error) ? undefined : code;
}

/**
 * fetch throws nothing for a status, so handlers give its Response as their error's cause.
 * @param {any} error
 */
const responseOf = (error) => error?.$response ?? error?.response ?? (hasText(error?.cause) ? undefined : error?.cause);

/** @param {any} error */
function statusOf(error) {
  const { $metadata, status, statusCode } = error ?? {};
  const response = responseOf(error);
  const candidates = [$metadata?.httpStatusCode, response?.status, response?.statusCode, statusCode, status];
  return candidates.find((value) => Number.isInteger(value) && value >= 300 && value < 600);
}

/**
 * In seconds, from a header that holds either seconds or a date.
 * @param {any} error
 */
function retryAfterOf(error) {
  const headers = responseOf(error)?.headers ?? error?.headers;
  const value = typeof headers?.get === 'function' ? headers.get('retry-after') : headers?.['retry-after'];
  const header = String(value ?? headers?.['Retry-After'] ?? '').trim();
  if (/^\d+(\.\d+)?$/.test(header)) return Number(header);
  // Date.parse takes nearly anything, but an HTTP date has a time of day.
  const date = /\d:\d\d:\d/.test(header) ? Date.parse(header) : NaN;
  return Number.isNaN(date) ? undefined : Math.max(0, (date - Date.now()) / 1000);
}

/**
 * @param {unknown} value
 * @returns {unknown[]}
 */
const listOf = (value) => (Array.isArray(value) ? value : []);

/**
 * A string, cut short and with no lone surrogate, which JSON readers refuse.
 * @param {unknown} value
 */
const text = (value) => (typeof value === 'string' ? Buffer.from(value.slice(0, MAX_TEXT)).toString() : undefined);

module.exports = { batchMembers, isNotRun, whole };
