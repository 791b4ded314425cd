// Starts the page, and draws the view that its address names.

import { takeTokenFromAddress } from './api.mjs';
import { h, swap } from './dom.mjs';
import { listenToKeys } from './keys.mjs';
import { followSidebar } from './parts/sidebar.mjs';
import { empty, errorText } from './parts/widgets.mjs';
import { interceptLinks } from './route.mjs';
import { refresh, state, watch } from './state.mjs';
import { restoreTheme } from './theme.mjs';
import { causes } from './views/causes.mjs';
import { remove, replay } from './views/change.mjs';
import { edit } from './views/edit.mjs';
import { job } from './views/job.mjs';
import { journals } from './views/journals.mjs';
import { message } from './views/message.mjs';
import { messages } from './views/messages.mjs';
import { overview } from './views/overview.mjs';
import { rule } from './views/rule.mjs';
import { run } from './views/run.mjs';

/** @import { Page, Visit } from './types.mjs' */

/** @type {Map<string, (visit: Visit) => Promise<Page>>} */
const VIEWS = new Map(
  Object.entries({ '': overview, causes, messages, message, replay, delete: remove, edit, job, rule, journals, run }),
);

const main = /** @type {HTMLElement} */ (document.getElementById('main'));
let visit = new AbortController();
let shownPath = location.pathname;

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Page>}
 */
async function load(signal) {
  try {
    await refresh();
    const view = VIEWS.get(location.pathname.slice(1));
    if (!view) throw new Error('The console has no such page.');
    const before = JSON.stringify(snapshots());
    const page = await view({ params: new URLSearchParams(location.search), signal });
    if (!page.followsSnapshots) return page;
    if (JSON.stringify(snapshots()) !== before && !signal.aborted) return await load(signal);
    watch(snapshots, draw, signal);
    return page;
  } catch (error) {
    const back = state().queues.length > 0 && h('a', { class: 'button', href: '/' }, 'Go to the overview');
    return { title: 'Not shown', content: empty('warning', 'This cannot be shown', errorText(error), back) };
  }
}

function snapshots() {
  return state().queues.map((queue) => queue.snapshot);
}

async function draw() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  main.ariaBusy = 'true';
  const page = await load(signal);
  if (signal.aborted) return;
  document.title = `${page.title} · Backstop`;
  swap(main, page.content);
  main.ariaBusy = 'false';
  if (shownPath !== location.pathname) {
    shownPath = location.pathname;
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
}

restoreTheme();
takeTokenFromAddress();
addEventListener('hashchange', () => takeTokenFromAddress() && draw());
addEventListener('popstate', draw);
interceptLinks();
listenToKeys();
followSidebar();
draw();
