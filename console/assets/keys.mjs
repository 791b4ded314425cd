// Keyboard shortcuts. None of them scans or changes a queue.

import { h } from './dom.mjs';
import { filterOf, link, navigate } from './route.mjs';
import { state } from './state.mjs';
import { toggleTheme } from './theme.mjs';

/** @type {[keys: string, does: string, act: () => void][]} */
const SHORTCUTS = [
  ['g o', 'Go to the overview', () => navigate('/')],
  ['g c', 'Go to causes', () => goWithinQueue('causes')],
  ['g m', 'Go to messages', () => goWithinQueue('messages')],
  ['g j', 'Go to the journals', () => navigate('/journals')],
  ['/', 'Search', () => marked('/')?.focus()],
  ['f', 'Add a filter', () => marked('f')?.click()],
  ['j', 'Next row; Enter opens it', () => moveAmongRows(1)],
  ['k', 'Previous row', () => moveAmongRows(-1)],
  [']', 'Next page', () => marked(']')?.click()],
  ['[', 'Previous page', () => marked('[')?.click()],
  ['r', 'Replay what is shown…', () => marked('r')?.click()],
  ['d', 'Delete what is shown…', () => marked('d')?.click()],
  ['e', 'Edit this message…', () => marked('e')?.click()],
  ['c', 'Copy the command', () => marked('c')?.click()],
  ['t', 'Switch between light and dark', toggleTheme],
  ['?', 'Show these keys', showKeys],
];

/** @param {string} key */
function marked(key) {
  const element = document.querySelector(`main [aria-keyshortcuts="${key}"]`);
  return element instanceof HTMLElement ? element : null;
}

/** @param {string} view */
function goWithinQueue(view) {
  const params = new URLSearchParams(location.search);
  navigate(link(view, params.get('queue') ?? state().queues[0].key, filterOf(params)));
}

/** @param {1 | -1} step */
function moveAmongRows(step) {
  const rows = [...document.querySelectorAll('a.row-link')].filter((row) => row instanceof HTMLElement);
  const current = rows.findIndex((row) => (row.closest('tr') ?? row).contains(document.activeElement));
  rows[current < 0 ? 0 : current + step]?.focus();
}

export function showKeys() {
  const rows = SHORTCUTS.map(([keys, does]) => [
    h(
      'dt',
      {},
      keys.split(' ').map((key) => h('kbd', {}, key)),
    ),
    h('dd', {}, does),
  ]);
  /** @type {HTMLDialogElement} */
  const dialog = h(
    'dialog',
    { 'aria-label': 'Keys', onclose: () => dialog.remove() },
    h('h2', {}, 'Keys'),
    h('dl', 'shortcuts', rows),
    h('button', { class: 'button', onclick: () => dialog.close() }, 'Close'),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function listenToKeys() {
  let prefix = '';
  document.addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    if (event.target instanceof HTMLElement && event.target.matches('input, textarea, select')) {
      if (event.key === 'Escape') event.target.blur();
      return;
    }
    const shortcut = SHORTCUTS.find(([keys]) => keys === prefix + event.key);
    prefix = event.key === 'g' ? 'g ' : '';
    if (!shortcut) return;
    event.preventDefault();
    shortcut[2]();
  });
}
