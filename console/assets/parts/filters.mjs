// The search box, and the filters that are in force.

import { get } from '../api.mjs';
import { h, swap } from '../dom.mjs';
import { link, narrowed, navigate, queryFor } from '../route.mjs';
import { icon } from './icons.mjs';
import { toast } from './widgets.mjs';

/** @import { Filter } from '../route.mjs' */
/** @import { Vocabulary } from '../types.mjs' */

const CLASSES = ['permanent', 'transient', 'throttled', 'unknown'];
const AGES = ['15m', '1h', '24h', '7d'];

/** @type {Record<string, {label: string, example: string, suggest?: (names: Vocabulary) => string[]}>} */
const KINDS = {
  field: { label: 'Body field', example: 'customer.id=7', suggest: ({ fields }) => fields.map((path) => `${path}=`) },
  attribute: {
    label: 'Attribute',
    example: 'tenant=acme',
    suggest: (names) => names.attributes.map((name) => `${name}=`),
  },
  error: { label: 'Error text', example: 'timed out' },
  since: { label: 'Arrived since', example: '2h, or 2027-01-02T05:00', suggest: () => AGES },
  until: { label: 'Arrived before', example: '2h, or 2027-01-02T05:00', suggest: () => AGES },
  class: { label: 'Class', example: 'permanent', suggest: () => CLASSES },
  rule: { label: 'Rule', example: 'stock/*' },
  reason: { label: 'Reason', example: 'exhausted', suggest: () => ['permanent', 'exhausted', 'follows'] },
  group: { label: 'Group', example: 'tenant-7' },
  source: { label: 'Source queue', example: 'orders' },
  id: { label: 'Message id', example: 'Its first id, or its id on this queue' },
  cause: { label: 'Cause', example: '45f14420' },
  'came-back': { label: 'Came back from run', example: '20270102-053240-187c4e' },
};

/**
 * @param {Filter} filter
 * @param {(rest: Filter) => string} [without] The address of the view without one of them.
 */
export function chips(filter, without) {
  return filter.map(([name, value], place) => {
    const href = without?.(filter.toSpliced(place, 1));
    const remove = href && h('a', { href, 'aria-label': `Remove the filter ${name} ${value}` }, icon('close'));
    return h('span', 'chip', h('span', 'muted', name), h('span', 'text', value), remove);
  });
}

/**
 * @param {string} view
 * @param {string} key The queue's.
 * @param {Filter} filter
 */
export function filterBar(view, key, filter) {
  /** @type {(name: string, value: string) => void} */
  const add = (name, value) => {
    const isSingle = name === 'since' || name === 'until';
    const others = filter.filter((other) => other[0] !== name || other[1] !== value);
    navigate(link(view, key, isSingle ? narrowed(filter, [name, value]) : [...others, [name, value]]));
  };
  const panel = filterPanel(key, add);
  const toggle = h(
    'button',
    { type: 'button', class: 'button', 'aria-keyshortcuts': 'f', 'aria-expanded': 'false' },
    icon('filter'),
    'Filter',
  );
  toggle.addEventListener('click', () => {
    panel.hidden = !panel.hidden;
    toggle.ariaExpanded = String(!panel.hidden);
    panel.querySelector('select')?.focus();
  });
  const inForce =
    filter.length > 0 &&
    h(
      'div',
      'chips',
      chips(filter, (rest) => link(view, key, rest)),
      h('a', { class: 'muted', href: link(view, key) }, 'Clear all'),
    );
  return h('div', 'filters', h('div', 'bar', searchBox(view, key, filter), toggle), panel, inForce);
}

/**
 * Text that is the id of a message finds that message. Other text is sought in errors.
 * @param {string} view
 * @param {string} key
 * @param {Filter} filter
 */
function searchBox(view, key, filter) {
  const input = h('input', {
    type: 'search',
    placeholder: 'Search errors, or paste a message id',
    'aria-label': 'Search',
    'aria-keyshortcuts': '/',
    'data-focus': 'search',
  });
  const search = async (/** @type {string} */ text) => {
    /** @type {{matched: number}} */
    const byId = await get('messages', queryFor(key, [['id', text]]));
    if (byId.matched > 0) navigate(link('messages', key, [['id', text]]));
    else navigate(link(view, key, narrowed(filter, ['error', text])));
  };
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (input.value.trim()) search(input.value.trim()).catch(toast);
  };
  return h('form', { class: 'search', role: 'search', onsubmit }, icon('search'), input, h('kbd', {}, '/'));
}

/**
 * @param {string} key
 * @param {(name: string, value: string) => void} add
 */
function filterPanel(key, add) {
  const options = Object.entries(KINDS).map(([value, { label }]) => h('option', { value }, label));
  const kind = h('select', { 'aria-label': 'Filter by' }, options);
  const value = h('input', { 'aria-label': 'Value', list: 'suggestions', required: true, autocomplete: 'off' });
  const suggestions = h('datalist', { id: 'suggestions' });
  const suggest = async () => {
    value.placeholder = KINDS[kind.value].example;
    /** @type {Vocabulary} */
    const names = await get('vocabulary', queryFor(key));
    swap(
      suggestions,
      KINDS[kind.value].suggest?.(names).map((value) => h('option', { value })),
    );
  };
  for (const event of ['focus', 'change']) kind.addEventListener(event, () => suggest().catch(toast));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    add(kind.value, value.value);
  };
  return h(
    'form',
    { class: 'bar', hidden: true, onsubmit },
    kind,
    value,
    suggestions,
    h('button', 'button primary', 'Add'),
  );
}
