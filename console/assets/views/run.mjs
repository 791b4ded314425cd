// One run's journal.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { number, queueName, time } from '../format.mjs';
import { chips } from '../parts/filters.mjs';
import { startJob } from '../parts/flow.mjs';
import { icon } from '../parts/icons.mjs';
import { cameBack, endingBadge, stayedCard, tallyStats, taskName } from '../parts/outcome.mjs';
import { pager, rowLink, table } from '../parts/table.mjs';
import { actionButton, card, commandLine, errorText, facts, notice, pageHeader, when } from '../parts/widgets.mjs';
import { runLink } from '../route.mjs';
import { queueNamed, state } from '../state.mjs';

/** @import { Child } from '../dom.mjs' */
/** @import { Page, Run, Visit } from '../types.mjs' */

/**
 * @param {Visit} visit
 * @returns {Promise<Page>}
 */
export async function run({ params, signal }) {
  /** @type {Run} */
  const answer = await get('run', params);
  const { audit, queue, stayed, fates, undone_by } = answer;
  const returns =
    queue !== null && audit.replayed > 0 && (await cameBack(queueNamed(queue), audit.run, audit.last_at, signal));
  const messages =
    fates.length > 0 &&
    card(
      { title: ['Messages', h('span', 'muted', 'those that it chose')], flush: true },
      table(fates, [
        [
          'Message',
          'wide',
          ({ id }) => h('div', 'lines', rowLink(`/journals?${new URLSearchParams({ id })}`, h('code', {}, id))),
        ],
        ['Fate', '', (fate) => h('div', { class: 'fate', title: fate.text }, fate.text)],
        ['At (UTC)', 'optional', (fate) => when(fate.at, fate.at.slice(11, 19))],
      ]),
      pager(params, answer.total, answer.page_size),
    );

  const title = `${taskName(audit)} on ${queueName(audit.queue)}`;
  const content = [
    pageHeader([['Journals', '/journals']], [title, endingBadge(audit.ending)], buttons(answer)),
    audit.problem && notice('bad', errorText(audit.problem)),
    undone_by && notice('accent', 'This was undone by ', h('a', { href: runLink(undone_by) }, undone_by), '.'),
    !audit.undoes && card({}, h('div', 'stats', tallyStats(audit.task, audit, stayed, false), returns)),
    h('div', 'columns', messages, h('div', 'stack', termsCard(answer), stayedCard(stayed))),
    commandLine(answer.command),
  ];
  return { title, content, followsSnapshots: true };
}

/** @param {Run} answer */
function buttons({ audit: { run }, queue, kept_originals, can_undo }) {
  if (queue === null || state().read_only) return null;
  return [
    kept_originals &&
      actionButton({}, [icon('trash'), 'Clear the originals…'], () =>
        startJob('preview', queue, [], { task: 'clear', run }),
      ),
    can_undo &&
      actionButton({ class: 'button primary' }, [icon('replay'), 'Undo'], () =>
        startJob('undo', queue, [['run', run]]),
      ),
  ];
}

/** @param {Run} answer */
function termsCard({ audit, filter }) {
  const code = (/** @type {string | undefined} */ text) => text && h('code', {}, text);
  const linked = (/** @type {string | undefined} */ run) => run && h('a', { href: runLink(run) }, run);
  /** @type {[string, Child][]} */
  const sittings = audit.sittings.map(({ at, who, rate }, place) => [
    place === 0 ? 'Started' : 'Resumed',
    [`${time(at)} UTC`, h('div', 'muted', `by ${who}`, rate !== undefined && `, at ${number(rate)} a second`)],
  ]);
  return card(
    { title: 'Terms' },
    facts([
      ['Run', code(audit.run)],
      ...sittings,
      ['Last line', `${time(audit.last_at)} UTC`],
      ['Queue', code(audit.queue)],
      ['Filter', filter.length > 0 && h('div', 'chips', chips(filter))],
      ['Policy', audit.policy],
      ['Sample', audit.limit],
      ['To', code(audit.to)],
      ['Clears', linked(audit.clears)],
      ['Undoes', linked(audit.undoes)],
      ['Export', code(audit.export)],
      ['Journal', code(audit.journal)],
    ]),
  );
}
