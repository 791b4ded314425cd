// The first step of a replay or a delete: how many, and how.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { counted, number } from '../format.mjs';
import { colour } from '../parts/chart.mjs';
import { chips } from '../parts/filters.mjs';
import { VERBS, liveCommand, requireWritable, startJob, steps } from '../parts/flow.mjs';
import { amountFields, guardFields, replayOf } from '../parts/replay-form.mjs';
import { withoutSnapshot } from '../parts/snapshot.mjs';
import { card, pageHeader, toast } from '../parts/widgets.mjs';
import { filterOf, link, queryFor } from '../route.mjs';
import { queueNamed } from '../state.mjs';

/** @import { Filter } from '../route.mjs' */
/** @import { Causes, Change, Page, Visit } from '../types.mjs' */

const CAUSES_SHOWN = 5;

/** @param {Visit} visit */
export const replay = (visit) => choose('redrive', visit);

/** @param {Visit} visit */
export const remove = (visit) => choose('delete', visit);

/**
 * @param {'redrive' | 'delete'} task
 * @param {Visit} visit
 * @returns {Promise<Page>}
 */
async function choose(task, { params, signal }) {
  requireWritable();
  const [queue, filter] = [queueNamed(params.get('queue')), filterOf(params)];
  if (!queue.snapshot) return withoutSnapshot(queue, signal);
  /** @type {Causes} */
  const causes = await get('causes', queryFor(queue.key, filter));
  const { matched } = causes.summary;

  /** @type {() => Change} */
  const change = () => (task === 'delete' ? { task } : replayOf(form));
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    startJob('preview', queue.key, filter, change()).catch(toast);
  };
  const form = h(
    'form',
    { class: 'stack form', onsubmit },
    task === 'redrive'
      ? [amountFields(matched), guardFields({ canKeep: true })]
      : h('p', {}, 'Each message is saved to a file before it is deleted, so you can undo this from its journal.'),
    h(
      'div',
      'actions',
      h('button', 'button primary', 'Preview'),
      h('span', 'muted', 'It reads the queue as it is now, and changes nothing.'),
    ),
  );

  const title = `${VERBS[task]} ${counted(matched, 'dead letter')}`;
  const content = [
    pageHeader([[queue.key, link('causes', queue.key, filter)]], title, steps(task, 0)),
    h('div', 'columns', card({ title: 'How' }, form), chosenCard(filter, causes)),
    await liveCommand(queue.key, filter, form, change),
  ];
  return { title, content };
}

/**
 * @param {Filter} filter
 * @param {Causes} causes
 */
function chosenCard(filter, { summary, cause_count }) {
  const lines = summary.causes
    .slice(0, CAUSES_SHOWN)
    .map((cause, rank) =>
      h(
        'div',
        'top-cause',
        h('span', `dot ${colour(rank)}`),
        h('span', 'name', cause.error),
        h('strong', {}, number(cause.count)),
      ),
    );
  const others =
    cause_count > CAUSES_SHOWN && h('span', 'more muted', `and ${counted(cause_count - CAUSES_SHOWN, 'other cause')}`);
  return card(
    { title: 'Which', aside: 'By the snapshot' },
    h(
      'div',
      'stack',
      h('div', 'chips', filter.length > 0 ? chips(filter) : 'Every dead letter, of every cause.'),
      h('div', 'top-causes', lines, others),
    ),
  );
}
