// A queue's snapshot: its age, what it missed, and the button that takes another.

import { post } from '../api.mjs';
import { h, swap } from '../dom.mjs';
import { ago } from '../format.mjs';
import { link, queryFor } from '../route.mjs';
import { queueNamed, refresh, watch } from '../state.mjs';
import { icon } from './icons.mjs';
import { progress } from './progress.mjs';
import { actionButton, empty, errorText, notice, pageHeader, when } from './widgets.mjs';

/** @import { Page, Queue } from '../types.mjs' */

/**
 * @param {string} key The queue's.
 * @param {AbortSignal} signal
 * @param {string} [label] For the button, in place of the snapshot's age and the usual words.
 */
export function snapshotControl(key, signal, label) {
  const control = h('div', 'snapshot');
  const outline = () => {
    const { job, snapshot, now } = queueNamed(key);
    return [job?.id, job?.state, snapshot && ago(snapshot.taken_at, now)];
  };
  const draw = () => swap(control, contents(queueNamed(key), signal, label));
  draw();
  watch(outline, draw, signal);
  return control;
}

/**
 * @param {Queue} queue
 * @param {AbortSignal} signal
 * @param {string} [label]
 */
function contents({ key, job, snapshot, now }, signal, label) {
  if (job?.state === 'running') {
    if (job.kind === 'snapshot') return progress(key, job, signal);
    const href = link('job', key, [['job', String(job.id)]]);
    return h('a', { class: 'button', href }, h('span', 'spinner'), 'A change is under way');
  }
  const take = () => post('snapshot', queryFor(key)).then(refresh);
  const attributes = { class: snapshot || label ? 'button' : 'button primary', 'data-focus': 'snapshot' };
  return [
    job?.kind === 'snapshot' && job.state === 'failed' && notice('bad', errorText(job.error)),
    snapshot && !label && h('span', 'muted', 'Snapshot taken ', when(snapshot.taken_at, ago(snapshot.taken_at, now))),
    actionButton(attributes, [icon('refresh'), label ?? (snapshot ? 'Take another' : 'Take a snapshot')], take),
  ];
}

/**
 * What a view of the snapshot shows until there is one.
 * @param {Queue} queue
 * @param {AbortSignal} signal
 * @returns {Page}
 */
export function withoutSnapshot(queue, signal) {
  const text =
    'The console reads the dead-letter queue only when you ask. A snapshot deletes nothing, but on some ' +
    'brokers it hides each message while it reads, and spends a receive.';
  const invitation = empty('queue', 'No snapshot yet', text, snapshotControl(queue.key, signal));
  return {
    title: queue.key,
    content: [pageHeader([['Overview', '/']], queue.key), invitation],
    followsSnapshots: true,
  };
}

/** @param {Queue} queue */
export function snapshotGaps({ snapshot }) {
  return snapshot?.gaps ? notice('warn', errorText(snapshot.gaps)) : null;
}
