// What is wrong with a queue's consumers now.

import { h } from '../dom.mjs';
import { ago, queueName, time } from '../format.mjs';
import { badge, notice, when } from './widgets.mjs';

/** @import { Status } from '../types.mjs' */

/** @param {Status} answer */
export function healthBadge({ status }) {
  if (status.outage) return badge('Outage', 'bad');
  if (status.mappings.some((mapping) => mapping.paused_by)) return badge('Paused', 'warn');
  if (status.incidents.length > 0) return badge('Incident', 'warn');
  return status.guard_read_at ? badge('No outage', 'good') : badge('Outages unknown: no state table');
}

/**
 * @param {Status} answer
 * @param {string} now
 */
export function troubles({ status: { outage, incidents, mappings } }, now) {
  const since = (/** @type {string} */ instant) => when(instant, ago(instant, now));
  const paused = mappings.filter((mapping) => mapping.paused_by);
  return [
    outage &&
      notice(
        'bad',
        h('strong', {}, 'The breaker is open. '),
        'It opened ',
        since(outage.since),
        `, and holds ${outage.holds_fresh ? 'all messages' : 'retries'}. `,
        `The next probe is due at ${time(outage.next_probe)} UTC.`,
      ),
    ...incidents.map(({ cause, since: began }) =>
      notice(
        'warn',
        h('strong', {}, 'Incident. '),
        h('code', {}, cause.error),
        cause.place && ` in ${cause.place}`,
        ' began to hit many messages ',
        since(began),
        '.',
      ),
    ),
    ...paused.map((mapping) =>
      notice(
        'warn',
        h('strong', {}, `${queueName(mapping.function)} is paused. `),
        `${mapping.paused_by === 'person' ? 'A person' : 'The breaker'} paused it `,
        since(mapping.paused_at),
        '.',
      ),
    ),
  ];
}
