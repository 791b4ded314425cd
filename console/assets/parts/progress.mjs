// A running job: how far it is, and the way to stop it.

import { post } from '../api.mjs';
import { h, swap } from '../dom.mjs';
import { number } from '../format.mjs';
import { queryFor } from '../route.mjs';
import { queueNamed, refresh, watch } from '../state.mjs';
import { actionButton } from './widgets.mjs';

/** @import { Job } from '../types.mjs' */

/**
 * It changes in place, so that its button is never replaced under a pointer.
 * @param {string} key The queue's.
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function progress(key, job, signal) {
  const [stage, count, bar] = [h('strong'), h('span', 'muted'), h('progress', { 'aria-label': 'Progress' })];
  const show = (/** @type {Job} */ { stage: name, done, total, is_cancelled }) => {
    swap(stage, is_cancelled ? 'Stopping' : name);
    swap(count, total === null ? number(done) : `${number(done)} of ${number(Math.max(done, total))}`);
    if (total) [bar.max, bar.value] = [total, done];
    else bar.removeAttribute('value');
  };
  const latest = () => queueNamed(key).job;
  show(job);
  watch(
    latest,
    () => {
      const now = latest();
      if (now?.id === job.id) show(now);
    },
    signal,
  );

  const cancel = () => post('cancel', queryFor(key, [['job', String(job.id)]])).then(refresh);
  return h(
    'div',
    'progress',
    h('div', 'gauge', h('div', 'figures', stage, count), bar),
    actionButton({}, 'Cancel', cancel),
  );
}
