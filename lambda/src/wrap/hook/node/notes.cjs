// The global `$backstop`, which probes call. It notes errors in a file that backstop-wrap reads.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { batchMembers, isNotRun, whole } = require('./describe.cjs');

/** @typedef {{messageId: string}} SqsRecord */

/** @param {() => object} makeNote */
function note(makeNote) {
  try {
    const line = JSON.stringify(makeNote()) + '\n';
    fs.mkdirSync(__dirname, { recursive: true, mode: 0o700 });
    fs.appendFileSync(path.join(__dirname, 'notes'), line);
  } catch {
    // The runtime's own report stands.
  }
}

/**
 * @param {SqsRecord} record
 * @param {unknown} error
 */
const noteRecord = (record, error) => note(() => ({ record: { id: record.messageId, error: whole(error) } }));

/**
 * The latest exception that nothing caught.
 * @type {{error: unknown} | undefined}
 */
let uncaught;

const hook = {
  /**
   * The runtime client is about to post this error.
   * @param {any} error
   */
  threw: (error) =>
    note(() => {
      if (error?.name === 'Runtime.UnhandledPromiseRejection') return { stray: whole(error.reason) };
      if (uncaught && uncaught.error === error) return { stray: whole(error) };
      const recordErrors = batchMembers(error);
      return { thrown: whole(recordErrors.length === 1 ? recordErrors[0] : error) };
    }),

  /**
   * Stands for `processor.failureMessages.push(record)` in Powertools.
   * @param {{errors: unknown[], failureMessages: SqsRecord[]}} processor
   * @param {SqsRecord} record
   */
  failed(processor, record) {
    const error = processor.errors.at(-1);
    if (!isNotRun(error)) noteRecord(record, error);
    return processor.failureMessages.push(record);
  },

  /**
   * Stands for `{ itemIdentifier: record.messageId }` in middy.
   * @param {SqsRecord} record
   * @param {{status?: string, reason?: unknown}[]} results
   * @param {number} index
   */
  item(record, results, index) {
    // When the handler itself throws, middy gives every record the same result, which is no one record's error.
    const isShared = results.length > 1 && results[0] === results[1];
    if (!isShared && results[index]?.status === 'rejected') noteRecord(record, results[index].reason);
    return { itemIdentifier: record.messageId };
  },
};

exports.install = () => {
  Object.defineProperty(globalThis, '$backstop', { value: hook });
  // Unlike a listener for uncaughtException, this does not keep the process alive.
  process.on('uncaughtExceptionMonitor', (error) => {
    uncaught = { error };
    note(() => ({ stray: whole(error) }));
  });
};
