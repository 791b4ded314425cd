// A snapshot, grouped by cause.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { ago, counted, duration, number, percent } from '../format.mjs';
import { browse } from '../parts/browse.mjs';
import { arrivalsChart, colour, sparkline } from '../parts/chart.mjs';
import { icon } from '../parts/icons.mjs';
import { pager, rowLink, table } from '../parts/table.mjs';
import { badge, card, classBadge, when } from '../parts/widgets.mjs';
import { link, narrowed } from '../route.mjs';
import { state } from '../state.mjs';

/** @import { Filter } from '../route.mjs' */
/** @import { CauseCount, Causes, Queue, Summary, Visit } from '../types.mjs' */

/** @param {Visit} visit */
export function causes(visit) {
  return browse('causes', visit, async (queue, filter) => {
    /** @type {Causes} */
    const answer = await get('causes', visit.params);
    const offset = Number(visit.params.get('offset'));
    const explanation =
      'A cause is an error’s type, its place in the code, and its text with the message’s data masked.';
    const content = () => [
      offset === 0 && chartCard(queue, filter, answer),
      card(
        { title: counted(answer.cause_count, 'cause'), aside: explanation, flush: true },
        causeTable(queue, filter, answer.summary, offset),
        pager(visit.params, answer.cause_count, answer.page_size),
      ),
    ];
    return { matched: answer.summary.matched, unread: answer.unread, command: answer.command, content };
  });
}

/**
 * @param {Queue} queue
 * @param {Filter} filter
 * @param {Causes} answer
 */
function chartCard({ key }, filter, { summary, new_cause_count }) {
  const { arrivals, expires_in_s, duplicates } = summary;
  /** @type {(since: string, until: string) => string} */
  const linkToSpan = (since, until) => link('causes', key, narrowed(filter, ['since', since], ['until', until]));
  const title = [
    counted(summary.matched, 'dead letter'),
    h('span', 'muted', `arrivals in each ${duration(arrivals.width_s)}, UTC`),
  ];
  const aside = [
    new_cause_count > 0 && badge(`${counted(new_cause_count, 'new cause')}`, 'warn'),
    duplicates > 0 && badge(counted(duplicates, 'duplicate')),
    expires_in_s !== null && badge(`Retention deletes the oldest in ${duration(expires_in_s)}`),
  ];
  return card({ title, aside }, arrivalsChart(arrivals, summary.causes, summary.latest_versions, linkToSpan));
}

/**
 * @param {Queue} queue
 * @param {Filter} filter
 * @param {Summary} summary
 * @param {number} offset
 */
function causeTable({ key, now }, filter, summary, offset) {
  const only = (/** @type {CauseCount} */ cause) => narrowed(filter, ['cause', cause.id]);
  const novelty = (/** @type {CauseCount} */ cause) =>
    summary.latest_versions
      .filter(({ of }) => cause.new_since.includes(of))
      .map(({ of, version }) => badge(`New since ${of} ${version}`, 'warn'));

  /** @type {(cause: CauseCount, place: number) => HTMLElement} */
  const description = (cause, place) =>
    h(
      'div',
      'cause',
      h('span', `dot ${colour(offset + place)}`),
      h(
        'div',
        'lines',
        rowLink(link('messages', key, only(cause)), cause.error),
        h(
          'div',
          'details',
          classBadge(cause.class),
          novelty(cause),
          [cause.place, cause.rule && `rule ${cause.rule}`, cause.id]
            .filter(Boolean)
            .map((text) => h('span', {}, text)),
        ),
      ),
    );
  const actions = (/** @type {CauseCount} */ cause) =>
    h(
      'div',
      'actions',
      h('a', { class: 'button small', href: link('rule', key, [['cause', cause.id]]) }, icon('rule'), 'Rule'),
      !state().read_only &&
        h('a', { class: 'button small', href: link('replay', key, only(cause)) }, icon('replay'), 'Replay'),
    );

  return table(summary.causes, [
    ['Cause', 'wide', description],
    ['Arrivals', 'optional', (cause, place) => sparkline(cause.arrivals, colour(offset + place))],
    [
      'Count',
      'figure',
      ({ count }) => [h('strong', {}, number(count)), h('div', 'muted', percent(count, summary.matched))],
    ],
    [
      'Last seen',
      'optional',
      ({ first_seen, last_seen }) => [
        when(last_seen, ago(last_seen, now)),
        h('div', 'muted', 'first ', when(first_seen, ago(first_seen, now))),
      ],
    ],
    ['Actions', 'unlabelled', actions],
  ]);
}
