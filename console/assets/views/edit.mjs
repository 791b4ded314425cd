// Edits one body, to replay in place of the original.

import { get } from '../api.mjs';
import { h, swap } from '../dom.mjs';
import { compact, isJson, pretty } from '../json.mjs';
import { difference } from '../parts/difference.mjs';
import { liveCommand, requireWritable, startJob, steps } from '../parts/flow.mjs';
import { guardFields, replayOf } from '../parts/replay-form.mjs';
import { withoutSnapshot } from '../parts/snapshot.mjs';
import { actionButton, card, notice, pageHeader } from '../parts/widgets.mjs';
import { link } from '../route.mjs';
import { queueNamed } from '../state.mjs';

/** @import { Filter } from '../route.mjs' */
/** @import { Message, Page, Visit } from '../types.mjs' */

/**
 * How to show a body for editing, and how to turn what is typed back into the form that the producer used.
 * @param {string} body
 * @returns {{text: string, restore: (typed: string) => string}}
 */
function editable(body) {
  if (isJson(body) && compact(body) === body) {
    return { text: pretty(body), restore: (typed) => (isJson(typed) ? compact(typed) : typed) };
  }
  // A text area turns every line end into a line feed.
  const usesCrlf = body.includes('\r\n') && !/(?<!\r)\n/.test(body);
  return { text: body, restore: (typed) => (usesCrlf ? typed.replaceAll('\n', '\r\n') : typed) };
}

/**
 * @param {Visit} visit
 * @returns {Promise<Page>}
 */
export async function edit({ params, signal }) {
  requireWritable();
  const queue = queueNamed(params.get('queue'));
  if (!queue.snapshot) return withoutSnapshot(queue, signal);
  /** @type {Message} */
  const {
    brief,
    record: { body },
  } = await get('message', params);
  if (typeof body !== 'string') throw new Error('Only a body of UTF-8 text can be edited.');
  /** @type {Filter} */
  const only = [['id', brief.message_id]];

  const { text, restore } = editable(body);
  const editor = h('textarea', { class: 'code', 'aria-label': 'Body', spellcheck: 'false' });
  editor.value = text;
  const edited = () => restore(editor.value);
  const guards = h('form', { onsubmit: (event) => event.preventDefault() }, guardFields({ canKeep: false }));
  const preview = actionButton({ class: 'button primary' }, 'Preview', () =>
    startJob('preview', queue.key, only, { ...replayOf(guards), body: edited() }),
  );
  const [changes, warning] = [h('div'), h('div')];
  const compare = () => {
    const after = edited();
    preview.disabled = after === body;
    swap(changes, after === body ? h('p', 'padded muted', 'Nothing is changed yet.') : difference(body, after));
    swap(warning, isJson(body) && !isJson(after) && notice('warn', 'The original is JSON, and this is not.'));
  };
  editor.addEventListener('input', compare);
  compare();

  const original = link('message', queue.key, [['message', brief.message_id]]);
  const content = [
    pageHeader(
      [
        [queue.key, link('causes', queue.key)],
        [brief.id, original],
      ],
      'Edit and replay',
      steps('redrive', 0),
    ),
    brief.error && notice('plain', h('strong', {}, 'It failed with '), brief.error),
    h(
      'div',
      'columns even',
      card({ title: 'Body', flush: true }, editor),
      h('div', 'stack', card({ title: 'Difference', flush: true }, changes), warning),
    ),
    guards,
    h('div', 'actions', preview, h('span', 'muted', 'The original stays on the dead-letter queue until you clear it.')),
    await liveCommand(queue.key, only, guards, () => ({ ...replayOf(guards), body: '' })),
  ];
  return { title: 'Edit and replay', content };
}
