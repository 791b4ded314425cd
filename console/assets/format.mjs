// Numbers, times and names, as people read them. Times are in UTC, as the command gives them.

const UNITS = /** @type {const} */ ([
  ['d', 86_400],
  ['h', 3600],
  ['min', 60],
  ['s', 1],
]);

/** @param {number | null} count */
export function number(count) {
  return count === null ? '–' : count.toLocaleString('en-US');
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = (100 * part) / whole;
  if (share > 0 && share < 1) return '<1%';
  return share > 99 && share < 100 ? '>99%' : `${Math.round(share)}%`;
}

/**
 * @param {number} seconds
 * @param {number} most How many of its largest units to give.
 */
export function duration(seconds, most = 2) {
  const first = UNITS.findIndex(([, length]) => seconds >= length);
  if (first < 0) return '0 s';
  let rest = seconds;
  const parts = UNITS.slice(first, first + most).map(([unit, length]) => {
    const count = Math.floor(rest / length);
    rest -= count * length;
    return count ? `${count} ${unit}` : '';
  });
  return parts.join(' ').trim();
}

/**
 * @param {string} instant
 * @param {string} now
 */
export function ago(instant, now) {
  const seconds = (Date.parse(now) - Date.parse(instant)) / 1000;
  return seconds < 60 ? 'just now' : `${duration(seconds, 1)} ago`;
}

/** @param {string} instant */
export function time(instant) {
  return instant.slice(0, 19).replace('T', ' ');
}

/** @param {number} bytes */
export function size(bytes) {
  return bytes < 1000 ? counted(bytes, 'byte') : `${number(Math.round(bytes / 100) / 10)} kB`;
}

/**
 * The last part of a queue's address.
 * @param {string} address
 */
export function queueName(address) {
  return address.split(/[:/]|\?queue=/).at(-1) ?? address;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
