// The list of views and queues.

import { h, swap } from '../dom.mjs';
import { number } from '../format.mjs';
import { showKeys } from '../keys.mjs';
import { link } from '../route.mjs';
import { state, watch } from '../state.mjs';
import { toggleTheme } from '../theme.mjs';
import { icon } from './icons.mjs';

/** @import { Child } from '../dom.mjs' */
/** @import { IconName } from './icons.mjs' */

/**
 * @param {string} href
 * @param {IconName} name
 * @param {string} label
 * @param {boolean} isCurrent
 * @param {Child} [extra]
 */
function item(href, name, label, isCurrent, extra) {
  const attributes = { class: 'item', href, 'data-focus': href, 'aria-current': isCurrent && 'page' };
  return h('a', attributes, icon(name), h('span', 'name', label), extra);
}

function outline() {
  const queues = state().queues.map(({ key, snapshot, job }) => ({
    key,
    count: snapshot?.remaining,
    isBusy: job?.state === 'running',
  }));
  return { queues, readOnly: state().read_only };
}

function draw() {
  const { queues, readOnly } = outline();
  const shown = new URLSearchParams(location.search).get('queue');
  const queueItems = queues.map(({ key, count, isBusy }) => {
    const figure = count !== undefined && h('span', 'count', number(count));
    const extra = isBusy ? h('span', { class: 'spinner', role: 'img', 'aria-label': 'busy' }) : figure;
    return item(link('causes', key), 'queue', key, key === shown, extra);
  });
  swap(
    /** @type {HTMLElement} */ (document.getElementById('sidebar')),
    h('div', 'brand', h('img', { src: '/assets/icon.svg', alt: '', width: 26, height: 26 }), 'Backstop'),
    item('/', 'overview', 'Overview', location.pathname === '/'),
    item('/journals', 'journal', 'Journals', ['/journals', '/run'].includes(location.pathname)),
    queues.length > 0 && h('div', 'heading', 'Queues'),
    queueItems,
    h(
      'div',
      'foot',
      h('div', { class: 'item offline-note', role: 'status' }, icon('warning'), 'Not connected'),
      readOnly && queues.length > 0 && h('div', 'item', icon('lock'), 'Read-only'),
      h(
        'button',
        { class: 'item', onclick: toggleTheme, 'data-focus': 'theme' },
        icon('theme'),
        h('span', 'name', 'Theme'),
        h('kbd', {}, 't'),
      ),
      h(
        'button',
        { class: 'item', onclick: showKeys, 'data-focus': 'keys' },
        icon('keys'),
        h('span', 'name', 'Keys'),
        h('kbd', {}, '?'),
      ),
    ),
  );
}

export function followSidebar() {
  draw();
  watch(outline, draw);
  addEventListener('popstate', draw);
}
