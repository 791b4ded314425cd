// The fields of a replay, and the change that they stand for.

import { h } from '../dom.mjs';
import { number } from '../format.mjs';
import { state } from '../state.mjs';

/** @import { Child } from '../dom.mjs' */
/** @import { Change } from '../types.mjs' */

const SAMPLE = 10;

/** @type {(label: string, control: Child, note: string) => HTMLElement} */
const field = (label, control, note) => h('label', 'field', h('strong', {}, label), control, h('span', 'muted', note));

/** @type {(input: HTMLElement, label: Child, note: string) => HTMLElement} */
const option = (input, label, note) =>
  h('label', 'option', input, h('span', {}, h('strong', {}, label), h('span', 'muted', note)));

/** @param {number} matched */
export function amountFields(matched) {
  /** @type {(value: string, checked: boolean) => HTMLElement} */
  const amount = (value, checked) => h('input', { type: 'radio', name: 'amount', value, checked });
  const size = Math.min(SAMPLE, Math.ceil(matched / 2));
  const limit = h('input', {
    type: 'number',
    name: 'limit',
    value: size,
    min: 1,
    required: true,
    'aria-label': 'Size',
  });
  const rate = h('input', { type: 'number', name: 'rate', value: 100, min: 0.01, step: 'any', required: true });
  return [
    matched > 1 &&
      h(
        'fieldset',
        'choices',
        h('legend', {}, 'How many'),
        option(amount('sample', true), ['A sample of ', limit], 'See that the consumer handles these.'),
        option(amount('all', false), `All ${number(matched)}`, 'It stops if a quarter come back.'),
      ),
    field('Rate', rate, 'Most messages a second. Choose what the consumer’s dependencies can take.'),
  ];
}

/** @param {{canKeep: boolean}} options An edit always keeps its original. */
export function guardFields({ canKeep }) {
  const box = (/** @type {string} */ name) => h('input', { type: 'checkbox', name });
  const to = h(
    'select',
    { name: 'to' },
    h('option', { value: '' }, 'Each message’s own source'),
    state().queues.map(({ key }) => h('option', { value: key }, key)),
  );
  const most = h('input', { type: 'number', name: 'max_redrives', min: 1, placeholder: 3 });
  return h(
    'details',
    {},
    h('summary', {}, 'Destination and guards'),
    h(
      'div',
      'stack',
      field('Send to', to, 'A message whose origin is unknown needs a queue.'),
      field('Most replays of one message', most, 'One that has been replayed this often stays.'),
      canKeep && option(box('keep'), 'Keep the originals', 'They stay on the dead-letter queue until you clear them.'),
      option(box('past_window'), 'Replay past the idempotency window', 'The consumer may handle these twice.'),
      option(box('all_consumers'), 'Allow other consumers to get them', 'For a topic that cannot reach only one.'),
    ),
  );
}

/**
 * @param {HTMLFormElement} form
 * @returns {Change}
 */
export function replayOf(form) {
  const data = new FormData(form);
  const figure = (/** @type {string} */ name) => (data.get(name) ? Number(data.get(name)) : null);
  return {
    task: 'redrive',
    limit: data.get('amount') === 'sample' ? figure('limit') : null,
    rate: figure('rate'),
    to: String(data.get('to') ?? '') || null,
    max_redrives: figure('max_redrives'),
    keep: data.has('keep'),
    past_window: data.has('past_window'),
    all_consumers: data.has('all_consumers'),
  };
}
