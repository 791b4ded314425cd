// Lays out JSON token by token. Parsing it into values would round large numbers and drop repeated keys.

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
/** Indents stop growing here, or a body of brackets would take room by the square of its length. */
const DEEPEST_INDENT = 40;

/** @typedef {{kind: 'key' | 'string' | 'literal' | 'mark', text: string}} Token */

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} json */
export function compact(json) {
  return (json.match(TOKEN) ?? []).join('');
}

/**
 * The tokens of valid JSON, with line ends and indents among the marks.
 * @param {string} json
 * @returns {Token[]}
 */
export function laidOut(json) {
  const tokens = json.match(TOKEN) ?? [];
  let depth = 0;
  const newLine = () => `\n${'  '.repeat(Math.min(depth, DEEPEST_INDENT))}`;
  const opens = (/** @type {string} */ token) => token === '{' || token === '[';
  const closes = (/** @type {string} */ token) => token === '}' || token === ']';
  return tokens.map((text, place) => {
    if (opens(text)) {
      depth += 1;
      return { kind: 'mark', text: closes(tokens[place + 1]) ? text : text + newLine() };
    }
    if (closes(text)) {
      depth -= 1;
      return { kind: 'mark', text: opens(tokens[place - 1]) ? text : newLine() + text };
    }
    if (text === ',') return { kind: 'mark', text: text + newLine() };
    if (text === ':') return { kind: 'mark', text: ': ' };
    if (!text.startsWith('"')) return { kind: 'literal', text };
    return { kind: tokens[place + 1] === ':' ? 'key' : 'string', text };
  });
}

/** @param {string} json */
export function pretty(json) {
  return laidOut(json)
    .map((token) => token.text)
    .join('');
}
