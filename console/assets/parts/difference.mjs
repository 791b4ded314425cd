// What an edit does to a body.

import { diffLines } from '../diff.mjs';
import { h } from '../dom.mjs';
import { counted } from '../format.mjs';
import { compact, isJson, pretty } from '../json.mjs';

/** Unchanged lines that are shown on each side of a change. */
const SURROUNDINGS = 3;

/**
 * @param {string} before
 * @param {string} after
 */
export function difference(before, after) {
  // Laid out, JSON shows which field changed. That would hide a change to nothing but its spacing.
  const asJson = isJson(before) && isJson(after) && compact(before) !== compact(after);
  const lines = asJson ? diffLines(pretty(before), pretty(after)) : diffLines(before, after);
  const isNearChange = (/** @type {number} */ place) =>
    lines.slice(Math.max(0, place - SURROUNDINGS), place + SURROUNDINGS + 1).some((line) => line.kind !== 'same');

  /** @type {HTMLElement[]} */
  const shown = [];
  let skipped = 0;
  const endSkip = () => {
    if (skipped > 0) shown.push(h('div', 'skipped', counted(skipped, 'unchanged line')));
    skipped = 0;
  };
  lines.forEach(({ kind, text }, place) => {
    if (!isNearChange(place)) {
      skipped += 1;
      return;
    }
    endSkip();
    shown.push(h(kind === 'added' ? 'ins' : kind === 'removed' ? 'del' : 'div', {}, text));
  });
  endSkip();
  return h('div', { class: 'code diff', tabindex: 0, role: 'group', 'aria-label': 'Difference' }, shown);
}
