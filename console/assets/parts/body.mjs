// A message's body, as JSON, text or hex.

import { h, swap } from '../dom.mjs';
import { size } from '../format.mjs';
import { isJson, laidOut } from '../json.mjs';
import { card, copyButton } from './widgets.mjs';

/** @import { Bytes } from '../types.mjs' */

/** A browser would take seconds to draw more at once. */
const MOST_COLOURED_TOKENS = 20_000;
const MOST_HEX_BYTES = 256 * 1024;
const BYTES_IN_A_LINE = 16;

/** @param {Bytes} body */
export function bytesOf(body) {
  if (body === null || typeof body === 'string') return new TextEncoder().encode(body ?? '');
  return Uint8Array.from(atob(body.base64), (character) => character.charCodeAt(0));
}

/** @param {Bytes} body */
export function textOf(body) {
  return typeof body === 'string' ? body : new TextDecoder().decode(bytesOf(body));
}

/** @param {Uint8Array} bytes */
export function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0'));
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let start = 0; start < Math.min(bytes.length, MOST_HEX_BYTES); start += BYTES_IN_A_LINE) {
    const part = bytes.subarray(start, start + BYTES_IN_A_LINE);
    const letters = Array.from(part, (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : '·')).join('');
    lines.push(
      `${start.toString(16).padStart(8, '0')}  ${hex(part)
        .join(' ')
        .padEnd(3 * BYTES_IN_A_LINE)} ${letters}`,
    );
  }
  if (bytes.length > MOST_HEX_BYTES)
    lines.push(`… and ${size(bytes.length - MOST_HEX_BYTES)} more, which the command gives`);
  return lines.join('\n');
}

/** @param {string} json */
function coloured(json) {
  const tokens = laidOut(json);
  if (tokens.length > MOST_COLOURED_TOKENS) return tokens.map((token) => token.text).join('');
  return tokens.map(({ kind, text }) => (kind === 'mark' ? text : h('span', `json-${kind}`, text)));
}

/**
 * @param {Bytes} body
 * @param {string} name
 */
export function bodyCard(body, name = 'Body') {
  const [bytes, text] = [bytesOf(body), textOf(body)];
  if (bytes.length === 0) return card({ title: name }, h('p', 'muted', body === null ? 'It is null.' : 'It is empty.'));
  const isText = typeof body === 'string';
  const ways = [
    ...(isText && isJson(text) ? [{ name: 'JSON', show: () => coloured(text) }] : []),
    { name: 'Text', show: () => text },
    { name: 'Hex', show: () => hexDump(bytes) },
  ];
  const pane = h('pre', { tabindex: 0, 'aria-label': name });
  const buttons = ways.map((way) => h('button', { type: 'button', onclick: () => choose(way) }, way.name));
  const choose = (/** @type {typeof ways[number]} */ chosen) => {
    buttons.forEach((button, place) => (button.ariaPressed = String(ways[place] === chosen)));
    pane.className = `code body ${chosen.name === 'Hex' ? 'unwrapped' : ''}`;
    swap(pane, chosen.show());
  };
  choose(ways[isText ? 0 : ways.length - 1]);
  const title = [name, h('span', 'muted', size(bytes.length) + (isText ? '' : ', not UTF-8'))];
  const aside = [isText && copyButton('Copy the body', () => text), h('div', 'segmented', buttons)];
  return card({ title, aside, flush: true }, pane);
}
