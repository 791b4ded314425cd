// What has happened to one message: from its context, and from the journals.

import { get } from '../api.mjs';
import { h, swap } from '../dom.mjs';
import { counted } from '../format.mjs';
import { runLink } from '../route.mjs';
import { card, errorText, notice, when } from './widgets.mjs';

/** @import { Child } from '../dom.mjs' */
/** @import { Message, Runs } from '../types.mjs' */
/** @typedef {{at: string, tone: string, title: string, note?: Child}} Happening */

/**
 * @param {Message} message
 * @returns {Happening[]}
 */
function fromContext({ brief, first_sent_at, is_parked, undelivered, record: { context } }) {
  const { first_failure_at: first, last_failure_at: last, attempts = 0, receives = 0 } = context ?? {};
  const tries = receives > 0 && `${counted(attempts, 'known attempt')}, in ${counted(receives, 'receive')}`;
  const why = [brief.reason, brief.rule && `rule ${brief.rule}`].filter(Boolean).join(', ');
  const happenings = [{ at: first_sent_at, tone: 'plain', title: 'Sent', note: /** @type {Child} */ (null) }];
  if (first && first !== last) happenings.push({ at: first, tone: 'warn', title: 'First failed', note: null });
  if (last) happenings.push({ at: last, tone: 'warn', title: first === last ? 'Failed' : 'Last failed', note: tries });
  const title = is_parked && !undelivered ? 'Parked' : `Put here by ${undelivered?.by ?? 'its broker or another tool'}`;
  return [...happenings, { at: brief.arrived_at, tone: 'bad', title, note: why }];
}

/**
 * @param {Runs} answer
 * @returns {Happening[]}
 */
function fromJournals({ runs }) {
  return runs.flatMap(({ audit, fates }) =>
    fates.map(({ at, text }) => ({
      at,
      tone: 'accent',
      title: text,
      note: [h('a', { href: runLink(audit.run) }, audit.run), ` by ${audit.sittings[0].who}`],
    })),
  );
}

/** @param {Happening[]} happenings */
function timeline(happenings) {
  const inOrder = happenings.toSorted((one, other) => one.at.localeCompare(other.at));
  return h(
    'ol',
    'timeline',
    inOrder.map(({ at, tone, title, note }) =>
      h('li', tone, h('div', 'what', h('strong', {}, title), when(at)), Boolean(note) && h('div', 'muted', note)),
    ),
  );
}

/**
 * Journals can be long, so their part comes when it is ready.
 * @param {Message} message
 */
export function historyCard(message) {
  const known = fromContext(message);
  const content = h('div', 'stack', timeline(known));
  get('runs', { id: message.brief.id }).then(
    (runs) => swap(content, timeline([...known, ...fromJournals(/** @type {Runs} */ (runs))])),
    (error) => content.append(notice('warn', 'The journals could not be read. ', errorText(error))),
  );
  return card({ title: 'History', aside: 'UTC' }, content);
}
