// The small pieces that every view is made of.

import { h, swap } from '../dom.mjs';
import { capitalised, time } from '../format.mjs';
import { icon } from './icons.mjs';

/** @import { Attributes, Child } from '../dom.mjs' */
/** @import { IconName } from './icons.mjs' */
/** @typedef {'plain' | 'good' | 'warn' | 'bad' | 'accent'} Tone */

/** @type {Record<string, Tone>} */
const CLASS_TONES = { permanent: 'bad', transient: 'accent', throttled: 'warn' };

/**
 * @param {[text: string, address: string][]} trail The views above this one.
 * @param {Child} title
 * @param {Child[]} actions
 */
export function pageHeader(trail, title, ...actions) {
  const crumbs = trail.map(([text, href]) => h('a', { href }, text));
  return h(
    'header',
    'page-header',
    h(
      'div',
      'page-title',
      crumbs.length > 0 && h('nav', { class: 'trail', 'aria-label': 'Trail' }, crumbs),
      h('h1', {}, title),
    ),
    h('div', 'actions', ...actions),
  );
}

/**
 * @param {{title?: Child, aside?: Child, flush?: boolean}} frame A `flush` card has no padding, for a table.
 * @param {Child[]} content
 */
export function card({ title, aside, flush }, ...content) {
  return h(
    'section',
    'card',
    Boolean(title) && h('header', {}, h('h2', {}, title), h('div', 'aside', aside)),
    h('div', flush ? 'flush' : 'padded', ...content),
  );
}

/**
 * @param {Child} text
 * @param {Tone} tone
 */
export function badge(text, tone = 'plain') {
  return h('span', `badge ${tone}`, text);
}

/** @param {string} name */
export function classBadge(name) {
  return badge(name, CLASS_TONES[name]);
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {{note?: Child, tone?: Tone}} more
 */
export function stat(label, value, { note, tone = 'plain' } = {}) {
  return h(
    'div',
    `stat ${tone}`,
    h('div', 'label', label),
    h('div', 'value', value),
    Boolean(note) && h('div', 'note', note),
  );
}

/**
 * @param {Tone} tone
 * @param {Child[]} content
 */
export function notice(tone, ...content) {
  const name = tone === 'good' ? 'check' : tone === 'warn' || tone === 'bad' ? 'warning' : 'info';
  return h(
    'div',
    { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : null },
    icon(name),
    h('div', {}, ...content),
  );
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {Child} text
 * @param {Child[]} actions
 */
export function empty(name, title, text, ...actions) {
  return h('section', 'card empty', icon(name), h('h2', {}, title), h('p', {}, text), h('div', 'actions', ...actions));
}

/**
 * Names and values. One with no value is left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== undefined && value !== null && value !== false && value !== '');
  return h(
    'dl',
    'facts',
    given.map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]),
  );
}

/**
 * @param {string} instant
 * @param {string} text
 */
export function when(instant, text = time(instant)) {
  return h('time', { datetime: instant, title: `${time(instant)} UTC` }, text);
}

/**
 * An error of the API's, as a sentence with its commands set apart.
 * @param {unknown} error
 */
export function errorText(error) {
  const text = error instanceof Error ? error.message : String(error);
  const sentence = /^\w+ /.test(text) ? capitalised(text) : text;
  return sentence.split('`').map((part, place) => (place % 2 ? h('code', {}, part) : part));
}

/** @param {unknown} error */
export function toast(error) {
  const shown = h('div', 'toast', notice('bad', errorText(error)));
  document.querySelector('.toast')?.remove();
  document.body.append(shown);
  setTimeout(() => shown.remove(), 10_000);
}

/**
 * A button that asks the console for something. It ignores clicks until that is answered.
 * @param {Attributes} attributes
 * @param {Child} label
 * @param {() => Promise<unknown>} act
 */
export function actionButton(attributes, label, act) {
  const onclick = async () => {
    if (button.ariaDisabled === 'true') return;
    button.ariaDisabled = 'true';
    await act().catch(toast);
    button.ariaDisabled = null;
  };
  const button = h('button', { type: 'button', class: 'button', ...attributes, onclick }, label);
  return button;
}

/**
 * @param {string} label
 * @param {() => string} text
 * @param {string} [key] Its shortcut.
 */
export function copyButton(label, text, key) {
  const attributes = { class: 'button quiet small', 'aria-label': label, 'aria-keyshortcuts': key };
  const button = actionButton(attributes, [icon('copy'), 'Copy'], async () => {
    await navigator.clipboard.writeText(text());
    swap(button, icon('check'), 'Copied');
    setTimeout(() => swap(button, icon('copy'), 'Copy'), 1500);
  });
  return button;
}

/**
 * The command that does what a view does.
 * @param {string | HTMLElement} command
 */
export function commandLine(command) {
  const code = typeof command === 'string' ? h('code', {}, command) : command;
  return h(
    'div',
    'command',
    code,
    copyButton('Copy the command', () => code.textContent ?? '', 'c'),
  );
}
