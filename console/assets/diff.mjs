// Compares two texts line by line.

/** Past this many comparisons, the part that differs is shown as all removed and all added. */
const MOST_COMPARISONS = 4_000_000;

/** @typedef {{kind: 'same' | 'removed' | 'added', text: string}} Line */

/**
 * @param {Line['kind']} kind
 * @param {string[]} texts
 * @returns {Line[]}
 */
function all(kind, texts) {
  return texts.map((text) => ({ kind, text }));
}

/**
 * @param {string} beforeText
 * @param {string} afterText
 */
export function diffLines(beforeText, afterText) {
  const [before, after] = [beforeText.split('\n'), afterText.split('\n')];
  const shorter = Math.min(before.length, after.length);
  let start = 0;
  while (start < shorter && before[start] === after[start]) start += 1;
  let end = 0;
  while (end < shorter - start && before.at(-1 - end) === after.at(-1 - end)) end += 1;
  return [
    ...all('same', before.slice(0, start)),
    ...aligned(before.slice(start, before.length - end), after.slice(start, after.length - end)),
    ...all('same', before.slice(before.length - end)),
  ];
}

/**
 * Keeps the longest run of lines that both have, in order.
 * @param {string[]} before
 * @param {string[]} after
 */
function aligned(before, after) {
  if (before.length * after.length > MOST_COMPARISONS) return [...all('removed', before), ...all('added', after)];
  // shared[b][a] is how many lines match from those places on.
  const shared = Array.from({ length: before.length + 1 }, () => new Uint32Array(after.length + 1));
  for (let b = before.length - 1; b >= 0; b -= 1) {
    for (let a = after.length - 1; a >= 0; a -= 1) {
      shared[b][a] = before[b] === after[a] ? shared[b + 1][a + 1] + 1 : Math.max(shared[b + 1][a], shared[b][a + 1]);
    }
  }
  /** @type {Line[]} */
  const lines = [];
  let [b, a] = [0, 0];
  while (b < before.length && a < after.length) {
    if (before[b] === after[a]) {
      lines.push({ kind: 'same', text: before[b++] });
      a += 1;
    } else if (shared[b + 1][a] >= shared[b][a + 1]) lines.push({ kind: 'removed', text: before[b++] });
    else lines.push({ kind: 'added', text: after[a++] });
  }
  return [...lines, ...all('removed', before.slice(b)), ...all('added', after.slice(a))];
}
