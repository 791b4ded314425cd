// The rule that would treat a cause differently.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { counted, number } from '../format.mjs';
import { withoutSnapshot } from '../parts/snapshot.mjs';
import { rowLink, table } from '../parts/table.mjs';
import { card, classBadge, commandLine, copyButton, errorText, notice, pageHeader } from '../parts/widgets.mjs';
import { link } from '../route.mjs';
import { queueNamed } from '../state.mjs';

/** @import { Page, Rule, Visit } from '../types.mjs' */

const OTHER_POLICY = 'Another policy parked these. To compare with yours, start the console with `--policy`.';

const TREATMENTS = [
  ['retry', 'Retry', 'Back off and try again, as for any transient failure.'],
  ['park', 'Park at once', 'Spend no retries on a failure that will not pass.'],
  ['discard', 'Discard', 'Drop the message. It is parked unless the operator allows discards.'],
  ['redrive', 'Redrive', 'Choose the dead letters of this cause whenever a redrive asks the policy.'],
];

/**
 * @param {Visit} visit
 * @returns {Promise<Page>}
 */
export async function rule({ params, signal }) {
  const queue = queueNamed(params.get('queue'));
  if (!queue.snapshot) return withoutSnapshot(queue, signal);
  /** @type {Rule} */
  const answer = await get('rule', params);
  const { draft } = answer;
  const { own } = draft;

  const choices = TREATMENTS.filter(([name]) => draft.has_error || name === 'redrive').map(([name, label, note]) => {
    const href = link('rule', queue.key, [
      ['cause', own.id],
      ['treat', name],
    ]);
    const attributes = {
      class: 'option',
      href,
      'data-focus': name,
      'aria-current': name === draft.treatment && 'true',
    };
    return h('a', attributes, h('span', {}, h('strong', {}, label), h('span', 'muted', note)));
  });
  const ofCause = link('messages', queue.key, [['cause', own.id]]);
  const content = [
    pageHeader(
      [
        [queue.key, link('causes', queue.key)],
        [`Cause ${own.id}`, ofCause],
      ],
      'Draft a rule',
    ),
    h(
      'div',
      'actions',
      h('strong', {}, own.error),
      classBadge(own.class),
      h('span', 'muted', counted(own.count, 'dead letter')),
    ),
    h('nav', { class: 'choices', 'aria-label': 'Treatment' }, choices),
    h(
      'div',
      'columns even',
      card(
        { title: 'The rule', aside: copyButton('Copy the rule', () => draft.rule), flush: true },
        h('pre', 'code', draft.rule),
        h(
          'p',
          'padded muted',
          'Put it above the other rules in your rules file. Then build the policy and publish it.',
        ),
      ),
      h('div', 'stack', verdictCard(answer), reachCard(queue.key, draft)),
    ),
    commandLine(answer.command),
  ];
  return { title: 'Draft a rule', content };
}

/** @param {Rule} answer */
function verdictCard({ draft, changes }) {
  if (draft.treatment === 'redrive') return null;
  const lines = changes.map((change) => [
    h('div', 'skipped', counted(change.count, 'failure')),
    h('del', {}, change.old),
    h('ins', {}, change.new),
  ]);
  const same =
    draft.unchanged > 0 && h('div', 'skipped', `${counted(draft.unchanged, 'failure')} would fare as before`);
  const aside = ['Against ', h('code', {}, draft.compared_with)];
  return card(
    { title: 'What would change', aside, flush: true },
    h('div', 'code diff', lines, same),
    !draft.is_their_policy && h('div', 'padded', notice('plain', errorText(OTHER_POLICY))),
  );
}

/**
 * @param {string} key
 * @param {Rule['draft']} draft
 */
function reachCard(key, { own, others, untried_causes }) {
  const rows = table(
    [own, ...others],
    [
      [
        'Cause',
        'wide',
        (cause) => h('div', 'lines', rowLink(link('messages', key, [['cause', cause.id]]), cause.error)),
      ],
      ['Matched', 'figure', ({ caught, tried }) => `${number(caught)} of ${number(tried)} tried`],
    ],
  );
  const untried = untried_causes > 0 && ` The ${number(untried_causes)} smallest were not tried.`;
  const verdict =
    others.length > 0
      ? notice(
          'warn',
          `It matches ${counted(others.length, 'other cause')} too. Add a condition if that is not meant.`,
          untried,
        )
      : notice('good', 'It matched no other cause in the sample.', untried);
  return card({ title: 'What it matches', flush: true }, rows, h('div', 'padded', verdict));
}
