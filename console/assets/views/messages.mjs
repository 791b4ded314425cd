// A snapshot, message by message.

import { get } from '../api.mjs';
import { h } from '../dom.mjs';
import { counted } from '../format.mjs';
import { browse } from '../parts/browse.mjs';
import { pager, rowLink, table } from '../parts/table.mjs';
import { badge, card, classBadge, when } from '../parts/widgets.mjs';
import { link } from '../route.mjs';

/** @import { Messages, Visit } from '../types.mjs' */

/** @param {Visit} visit */
export function messages(visit) {
  return browse('messages', visit, async ({ key }) => {
    /** @type {Messages} */
    const { matched, messages, page_size, unread, command } = await get('messages', visit.params);
    const rows = table(messages, [
      [
        'Error and body',
        'wide',
        ({ message_id, error, excerpt }) =>
          h(
            'div',
            'lines',
            rowLink(link('message', key, [['message', message_id]]), error),
            h('code', 'excerpt', excerpt),
          ),
      ],
      [
        'Class',
        '',
        (brief) =>
          h(
            'div',
            'actions',
            classBadge(brief.class),
            brief.redrives > 0 && badge(counted(brief.redrives, 'replay'), 'warn'),
          ),
      ],
      ['Id', 'optional', ({ id }) => h('code', { class: 'id', title: id }, id)],
      ['Arrived (UTC)', '', ({ arrived_at }) => when(arrived_at)],
    ]);
    const frame = { title: counted(matched, 'dead letter'), aside: 'Newest first', flush: true };
    return { matched, unread, command, content: () => card(frame, rows, pager(visit.params, matched, page_size)) };
  });
}
