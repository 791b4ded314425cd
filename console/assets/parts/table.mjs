// Tables, and the links to their other pages.

import { h } from '../dom.mjs';
import { number } from '../format.mjs';

/** @import { Child } from '../dom.mjs' */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {[heading: string, className: string, cell: (row: Row, place: number) => Child][]} columns
 */
export function table(rows, columns) {
  const headings = columns.map(([heading, className]) => h('th', { class: className, scope: 'col' }, heading));
  const line = (/** @type {Row} */ row, /** @type {number} */ place) =>
    h(
      'tr',
      {},
      columns.map(([, className, cell]) => h('td', className, cell(row, place))),
    );
  return h('div', 'scroller', h('table', {}, h('thead', {}, h('tr', {}, headings)), h('tbody', {}, rows.map(line))));
}

/**
 * The link that a click anywhere on its row follows.
 * @param {string} href
 * @param {Child[]} content
 */
export function rowLink(href, ...content) {
  return h('a', { class: 'row-link', href, 'data-focus': href }, ...content);
}

/**
 * @param {URLSearchParams} params
 * @param {number} total
 * @param {number} pageSize
 */
export function pager(params, total, pageSize) {
  const offset = Number(params.get('offset'));
  if (total <= pageSize && offset === 0) return null;
  /** @type {(label: string, key: string, to: number, exists: boolean) => HTMLElement} */
  const step = (label, key, to, exists) => {
    const next = new URLSearchParams(params);
    next.set('offset', String(to));
    const href = exists ? `${location.pathname}?${next}` : null;
    const disabled = exists ? null : 'true';
    return h(
      'a',
      { class: 'button small', href, 'aria-disabled': disabled, 'aria-keyshortcuts': key, 'data-focus': key },
      label,
    );
  };
  const end = Math.min(offset + pageSize, total);
  return h(
    'nav',
    { class: 'pager', 'aria-label': 'Pages' },
    h('span', {}, `${number(Math.min(offset + 1, end))}–${number(end)} of ${number(total)}`),
    step('Previous', '[', Math.max(0, offset - pageSize), offset > 0),
    step('Next', ']', end, end < total),
  );
}
