// What the two views of a whole snapshot share: the header, the tabs, the filters and the bulk buttons.

import { h } from '../dom.mjs';
import { number } from '../format.mjs';
import { filterOf, link } from '../route.mjs';
import { queueNamed, state } from '../state.mjs';
import { filterBar } from './filters.mjs';
import { icon } from './icons.mjs';
import { snapshotControl, snapshotGaps, withoutSnapshot } from './snapshot.mjs';
import { commandLine, empty, errorText, notice, pageHeader } from './widgets.mjs';

/** @import { Child } from '../dom.mjs' */
/** @import { Filter } from '../route.mjs' */
/** @import { Page, Queue, Visit } from '../types.mjs' */
/** @typedef {{matched: number, unread: string, command: string, content: () => Child}} Found */

const TABS = [
  ['causes', 'Causes'],
  ['messages', 'Messages'],
];

/**
 * @param {'causes' | 'messages'} view
 * @param {Visit} visit
 * @param {(queue: Queue, filter: Filter) => Promise<Found>} find
 * @returns {Promise<Page>}
 */
export async function browse(view, { params, signal }, find) {
  const [queue, filter] = [queueNamed(params.get('queue')), filterOf(params)];
  if (!queue.snapshot) return withoutSnapshot(queue, signal);
  // A filter that is refused stays in sight, where it can be removed.
  const found = await find(queue, filter).catch((error) => notice('bad', errorText(error)));
  const isRefused = found instanceof HTMLElement;

  const tabs = TABS.map(([name, label]) =>
    h('a', { href: link(name, queue.key, filter), 'aria-current': name === view && 'page' }, label),
  );
  const content = [
    pageHeader([['Overview', '/']], queue.key, snapshotControl(queue.key, signal)),
    h(
      'div',
      'tab-bar',
      h('nav', { class: 'tabs', 'aria-label': 'Views' }, tabs),
      !isRefused && bulkButtons(queue.key, filter, found.matched),
    ),
    snapshotGaps(queue),
    filterBar(view, queue.key, filter),
    !isRefused && found.unread !== '' && notice('warn', found.unread.trimEnd()),
    isRefused
      ? found
      : h('div', 'stack', found.matched > 0 ? found.content() : nothing(filter), commandLine(found.command)),
  ];
  return { title: `${queue.key}: ${view}`, content, followsSnapshots: true };
}

/**
 * @param {string} key
 * @param {Filter} filter
 * @param {number} matched
 */
function bulkButtons(key, filter, matched) {
  if (state().read_only || matched === 0) return null;
  const count = `${filter.length > 0 ? '' : 'all '}${number(matched)}`;
  // A delete needs a filter, and this one matches everything.
  /** @type {Filter} */
  const toDelete = filter.length > 0 ? filter : [['until', '0s']];
  return h(
    'div',
    'actions',
    h(
      'a',
      { class: 'button', href: link('delete', key, toDelete), 'aria-keyshortcuts': 'd' },
      icon('trash'),
      `Delete ${count}…`,
    ),
    h(
      'a',
      { class: 'button primary', href: link('replay', key, filter), 'aria-keyshortcuts': 'r' },
      icon('replay'),
      `Replay ${count}…`,
    ),
  );
}

/** @param {Filter} filter */
function nothing(filter) {
  return filter.length > 0
    ? empty('search', 'Nothing matches', 'No dead letter in the snapshot passes these filters.')
    : empty('check', 'No dead letters', 'The snapshot holds none.');
}
