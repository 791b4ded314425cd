// What the console is doing: its queues, their snapshots and their jobs. Asking for this touches no broker.

import { get } from './api.mjs';

/** @import { Console, Queue } from './types.mjs' */

const BUSY_POLL_MS = 250;
const IDLE_POLL_MS = 3000;

const changes = new EventTarget();
/** @type {Console} */
let current = { read_only: true, queues: [], command: '' };
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;
let asked = 0;
let applied = 0;

export function state() {
  return current;
}

/**
 * @param {string | null} key
 * @returns {Queue}
 */
export function queueNamed(key) {
  const queue = current.queues.find((queue) => queue.key === key);
  if (!queue) throw new Error(`This console was not started with a queue named "${key}".`);
  return queue;
}

/** Asks now, and goes on asking. */
export async function refresh() {
  const turn = ++asked;
  try {
    /** @type {Console} */
    const answer = await get('console');
    if (turn < applied) return;
    [current, applied] = [answer, turn];
    document.body.classList.remove('offline');
    changes.dispatchEvent(new Event('change'));
  } finally {
    const isBusy = current.queues.some((queue) => queue.job?.state === 'running');
    clearTimeout(timer);
    timer = setTimeout(poll, isBusy ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}

function poll() {
  refresh().catch(() => document.body.classList.add('offline'));
}

/**
 * Calls `react` whenever what `select` picks out of the state has changed, until `signal` aborts.
 * @param {() => unknown} select
 * @param {() => void} react
 * @param {AbortSignal} [signal]
 */
export function watch(select, react, signal) {
  let before = JSON.stringify(select());
  const check = () => {
    const now = JSON.stringify(select());
    if (now === before) return;
    before = now;
    react();
  };
  changes.addEventListener('change', check, { signal });
}
