// The steps that every change goes through.

import { post } from '../api.mjs';
import { h, swap } from '../dom.mjs';
import { link, navigate, queryFor } from '../route.mjs';
import { state } from '../state.mjs';
import { commandLine } from './widgets.mjs';

/** @import { Filter } from '../route.mjs' */
/** @import { Change, Job } from '../types.mjs' */

export const VERBS = { redrive: 'Replay', delete: 'Delete', clear: 'Clear' };

/**
 * @param {Change['task']} task
 * @param {number} current From 0.
 */
export function steps(task, current) {
  const step = (/** @type {string} */ name, /** @type {number} */ place) =>
    h('li', { class: place < current && 'passed', 'aria-current': place === current && 'step' }, name);
  return h('ol', { class: 'steps', 'aria-label': 'Steps' }, ['Choose', 'Preview', VERBS[task], 'Result'].map(step));
}

export function requireWritable() {
  if (state().read_only) throw new Error('This console was started with `--read-only`.');
}

/**
 * Starts a job, and shows it.
 * @param {'preview' | 'confirm' | 'undo'} path
 * @param {string} key The queue's.
 * @param {Filter} parameters
 * @param {Change} [change]
 */
export async function startJob(path, key, parameters, change) {
  /** @type {Job} */
  const job = await post(path, queryFor(key, parameters), change);
  navigate(link('job', key, [['job', String(job.id)]]));
}

/**
 * The command for a change, which follows `form` as it is filled in.
 * @param {string} key
 * @param {Filter} filter
 * @param {HTMLElement} form
 * @param {() => Change} change
 */
export async function liveCommand(key, filter, form, change) {
  const code = h('code');
  let latest = 0;
  const update = async () => {
    const turn = ++latest;
    /** @type {{command: string}} */
    const { command } = await post('command', queryFor(key, filter), change());
    if (turn === latest) swap(code, command);
  };
  // Half-typed numbers are refused, and the form says so when it is sent.
  form.addEventListener('input', () => update().catch(() => {}));
  await update();
  return commandLine(code);
}
