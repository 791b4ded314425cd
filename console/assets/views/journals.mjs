// The runs that the journals record.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { counted, number, queueName } from '../format.mjs';
import { chips } from '../parts/filters.mjs';
import { icon } from '../parts/icons.mjs';
import { deletedBy, endingBadge, taskName } from '../parts/outcome.mjs';
import { pager, rowLink, table } from '../parts/table.mjs';
import { card, commandLine, empty, notice, pageHeader, when } from '../parts/widgets.mjs';
import { navigate, runLink } from '../route.mjs';

/** @import { ListedRun, Page, Runs, Visit } from '../types.mjs' */

/**
 * @param {Visit} visit
 * @returns {Promise<Page>}
 */
export async function journals({ params }) {
  /** @type {Runs} */
  const { runs, total, page_size, unreadable, command } = await get('runs', params);
  const id = params.get('id');
  const nothing = id
    ? empty('search', 'No run chose that message', 'Give its first id, or its id on the dead-letter queue.')
    : empty(
        'journal',
        'No runs yet',
        'Each replay and delete is recorded here: who made it, and what became of each message.',
      );
  const content = [
    pageHeader([], 'Journals'),
    searchBox(id),
    unreadable.map((problem) => notice('warn', `Cannot be read: ${problem}`)),
    total === 0
      ? nothing
      : card(
          { title: counted(total, 'run'), aside: 'Newest first', flush: true },
          runTable(runs),
          pager(params, total, page_size),
        ),
    commandLine(command),
  ];
  return { title: 'Journals', content };
}

/** @param {string | null} id */
function searchBox(id) {
  const label = 'Follow a message by its id';
  const input = h('input', {
    type: 'search',
    value: id,
    placeholder: label,
    'aria-label': label,
    'aria-keyshortcuts': '/',
    'data-focus': 'search',
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    const id = input.value.trim();
    navigate(id ? `/journals?${new URLSearchParams({ id })}` : '/journals');
  };
  return h('form', { class: 'search', role: 'search', onsubmit }, icon('search'), input, h('kbd', {}, '/'));
}

/** @param {ListedRun[]} runs */
function runTable(runs) {
  return table(runs, [
    [
      'Run',
      'wide',
      ({ audit, filter, fates }) =>
        h(
          'div',
          'lines',
          rowLink(runLink(audit.run), `${taskName(audit)} on ${queueName(audit.queue)}`),
          h(
            'div',
            'details',
            h('span', {}, audit.run),
            chips(filter),
            fates.map((fate) => h('strong', {}, fate.text)),
          ),
        ),
    ],
    ['Replayed', 'figure', ({ audit }) => number(audit.replayed || null)],
    ['Deleted', 'figure', ({ audit }) => number(deletedBy(audit) || null)],
    ['Ending', '', ({ audit }) => endingBadge(audit.ending)],
    [
      'Started (UTC)',
      '',
      ({
        audit: {
          sittings: [first],
        },
      }) => [when(first.at), h('div', { class: 'muted who', title: first.who }, first.who)],
    ],
  ]);
}
