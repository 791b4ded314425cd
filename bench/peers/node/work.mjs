// The work of the `scripted` example.
import fs from 'node:fs';
import timers from 'node:timers/promises';

const callLog = process.env.SCRIPTED_LOG;

/** @param {string} body */
export async function work(body) {
  const { id, sleep_ms: pause, fail: failure, while: flag } = JSON.parse(body);
  if (callLog) fs.appendFileSync(callLog, id + '\n');
  if (pause) await timers.setTimeout(pause);
  if (!failure || (flag && !fs.existsSync(flag))) return;
  const error = new Error(failure.message);
  error.name = failure.type;
  throw error;
}
