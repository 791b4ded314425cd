// One dead letter, whole.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { duration, queueName } from '../format.mjs';
import { bodyCard, bytesOf, hex } from '../parts/body.mjs';
import { historyCard } from '../parts/history.mjs';
import { icon } from '../parts/icons.mjs';
import { withoutSnapshot } from '../parts/snapshot.mjs';
import { badge, card, classBadge, commandLine, errorText, facts, notice, pageHeader } from '../parts/widgets.mjs';
import { link, runLink } from '../route.mjs';
import { queueNamed, state } from '../state.mjs';

/** @import { Filter } from '../route.mjs' */
/** @import { Attribute, Attributes, Bytes, Message, Page, Visit } from '../types.mjs' */

/**
 * @param {Visit} visit
 * @returns {Promise<Page>}
 */
export async function message({ params, signal }) {
  const queue = queueNamed(params.get('queue'));
  if (!queue.snapshot) return withoutSnapshot(queue, signal);
  /** @type {Message} */
  const answer = await get('message', params);
  const { key } = queue;
  const { brief, record, decoded, undelivered } = answer;

  const ofCause = link('messages', key, [['cause', brief.cause]]);
  const content = [
    pageHeader(
      [
        [key, link('causes', key)],
        [`Cause ${brief.cause}`, ofCause],
      ],
      h('span', 'mono', brief.id),
      buttons(key, answer),
    ),
    undelivered &&
      notice('plain', h('strong', {}, `${undelivered.by} put this here. `), errorText(undelivered.way_back)),
    h(
      'div',
      'columns',
      h(
        'div',
        'stack',
        errorCard(answer),
        bodyCard(record.body),
        decoded && bodyCard(decoded.text, `Decoded from ${decoded.encodings.join(', ')}`),
      ),
      h(
        'div',
        'stack',
        historyCard(answer),
        attributeCard('Attributes', record.attributes, (pair) => link('messages', key, [['attribute', pair]])),
        attributeCard('Properties', record.properties),
        detailsCard(answer),
      ),
    ),
    commandLine(answer.command),
  ];
  return { title: brief.id, content };
}

/**
 * @param {string} key
 * @param {Message} answer
 */
function buttons(key, { brief, record }) {
  if (state().read_only) return null;
  /** @type {Filter} */
  const only = [['id', brief.message_id]];
  const editing = link('edit', key, [['message', brief.message_id]]);
  return [
    h('a', { class: 'button', href: link('delete', key, only), 'aria-keyshortcuts': 'd' }, icon('trash'), 'Delete…'),
    typeof record.body === 'string' &&
      h('a', { class: 'button', href: editing, 'aria-keyshortcuts': 'e' }, icon('edit'), 'Edit…'),
    h(
      'a',
      { class: 'button primary', href: link('replay', key, only), 'aria-keyshortcuts': 'r' },
      icon('replay'),
      'Replay…',
    ),
  ];
}

/** @param {Message} answer */
function errorCard({ brief, cause, is_parked, record }) {
  const error = record.context?.error;
  if (!error) return card({ title: 'Error' }, h('p', 'muted', cause));
  const marks = [error.code && `code ${error.code}`, error.status && `status ${error.status}`, `stage ${error.stage}`];
  const aside = [classBadge(brief.class), marks.filter(Boolean).map((mark) => badge(String(mark)))];
  const beneath = error.causes?.map((inner) =>
    h('p', 'caused-by', h('span', 'muted', 'Caused by '), h('strong', {}, inner.type), ' ', inner.message),
  );
  return card(
    { title: is_parked ? 'Error' : 'An earlier error', aside, flush: true },
    h('div', 'failure', h('h3', {}, error.type), h('p', {}, error.message), beneath),
    error.stack && h('pre', { class: 'code trace', tabindex: 0, 'aria-label': 'Stack' }, error.stack),
  );
}

/** @param {Bytes} bytes */
function shown(bytes) {
  if (bytes === null) return '(null)';
  return typeof bytes === 'string' ? bytes || '(empty)' : `0x${hex(bytesOf(bytes)).join('')}`;
}

/**
 * @param {string} title
 * @param {Attributes | undefined} attributes
 * @param {(pair: string) => string} [linkToSame] The address of the messages with this `NAME=VALUE`.
 */
function attributeCard(title, attributes, linkToSame) {
  if (!attributes) return null;
  /** @type {(name: string, attribute: Attribute) => HTMLElement} */
  const value = (name, { text, binary }) => {
    const code = h('code', {}, shown(binary === undefined ? (text ?? null) : { base64: binary }));
    return text && linkToSame
      ? h('a', { href: linkToSame(`${name}=${text}`), title: 'Find others with this' }, code)
      : code;
  };
  const pairs = Array.isArray(attributes) ? attributes : Object.entries(attributes);
  return card({ title }, facts(pairs.map(([name, attribute]) => [name, value(name, attribute)])));
}

/** @param {Message} answer */
function detailsCard({ brief, place, expires_in_s, record: { context, key, trace } }) {
  const code = (/** @type {string | null | undefined} */ text) => text && h('code', {}, text);
  const position = context?.position;
  return card(
    { title: 'Details' },
    facts([
      ['Source', brief.source ? h('span', { title: brief.source }, queueName(brief.source)) : 'unknown'],
      ['Failed in', code(place)],
      ['Id here', brief.message_id !== brief.id && code(brief.message_id)],
      ['Key', key !== undefined && code(shown(key))],
      ['Group', code(brief.group)],
      ['Position', position && `${position.topic}, partition ${position.partition}, offset ${position.offset}`],
      ['Follows', code(context?.follows)],
      ['Consumer', code(context?.consumer)],
      ['Policy', code(context?.policy)],
      ['Replays', brief.redrives > 0 && brief.redrives],
      ['Last replay', context?.run && h('a', { href: runLink(context.run) }, context.run)],
      ['Trace', code(trace)],
      ['Retention', expires_in_s !== null && `deletes it in ${duration(expires_in_s)}`],
    ]),
  );
}
