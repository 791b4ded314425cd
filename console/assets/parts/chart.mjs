// Arrivals over time.

import { h, svg, swap } from '../dom.mjs';
import { counted, duration, number, time } from '../format.mjs';

/** @import { CauseCount, Summary } from '../types.mjs' */

/** The largest causes have a colour each, and the rest share one. */
const COLOURS = 6;
/** With fewer bars than this, the chart leaves room for the rest. */
const FEWEST_SLOTS = 24;
const TICKS = 6;

/** @param {number} rank A cause's place by size, from 0. */
export function colour(rank) {
  return rank < COLOURS ? `series-${rank}` : 'series-rest';
}

/**
 * The least round number that is no less than `count`, and has a whole half.
 * @param {number} count
 */
function roundedUp(count) {
  const power = 10 ** Math.floor(Math.log10(Math.max(count, 1)));
  const steps = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((step) => step * power);
  return steps.find((top) => top >= count && top % 2 === 0) ?? count;
}

/**
 * @param {string} start
 * @param {number} widthSeconds
 */
function tickLabel(start, widthSeconds) {
  if (widthSeconds >= 86_400) return start.slice(0, 10);
  if (widthSeconds >= 3600) return time(start).slice(5, 16);
  return start.slice(11, widthSeconds >= 60 ? 16 : 19);
}

/**
 * Stacked bars. Each links to the letters that arrived in its span.
 * @param {Summary['arrivals']} arrivals
 * @param {CauseCount[]} causes Largest first.
 * @param {Summary['latest_versions']} versions
 * @param {(since: string, until: string) => string} linkToSpan
 */
export function arrivalsChart({ counts, width_s }, causes, versions, linkToSpan) {
  const spans = Object.entries(counts);
  const [top, slots] = [roundedUp(Math.max(...Object.values(counts))), Math.max(spans.length, FEWEST_SLOTS)];
  const readout = h('div', { class: 'readout', hidden: true });
  const tickEvery = Math.ceil(slots / TICKS);

  const bars = spans.map(([start, total], place) => {
    const parts = causes.slice(0, COLOURS).map((cause) => ({ count: cause.arrivals[place], name: cause.error }));
    const rest = total - parts.reduce((sum, part) => sum + part.count, 0);
    const shown = [...parts, { count: rest, name: 'Other causes' }]
      .map((part, rank) => ({ ...part, series: colour(rank < parts.length ? rank : COLOURS) }))
      .filter((part) => part.count > 0);
    const segments = shown.map(({ count, series }) => {
      const segment = h('span', `segment ${series}`);
      segment.style.height = `${(100 * count) / top}%`;
      return segment;
    });
    const describe = () => {
      const lines = shown.map(({ count, name, series }) =>
        h('div', 'line', h('span', `dot ${series}`), h('span', 'name', name), h('strong', {}, number(count))),
      );
      swap(readout, h('div', 'muted', `${time(start)} UTC, for ${duration(width_s)}`), lines);
      readout.hidden = total === 0;
      readout.classList.toggle('at-start', place >= slots / 2);
    };
    const end = new Date(Date.parse(start) + width_s * 1000).toISOString();
    const attributes = {
      class: 'bar',
      href: total > 0 && linkToSpan(start.replace('.000', ''), end.replace('.000', '')),
      'aria-label': `${counted(total, 'arrival')} from ${time(start)}`,
      // The time filters do the same by keyboard, without a stop at every bar.
      tabindex: -1,
      onmouseenter: describe,
    };
    return h('a', attributes, segments, place % tickEvery === 0 && h('span', 'tick', tickLabel(start, width_s)));
  });

  const markers = versions.map(({ of, version, since }) => {
    const along = (Date.parse(since) - Date.parse(spans[0][0])) / (width_s * 1000 * slots);
    if (along <= 0 || along > 1) return null;
    const marker = h('div', `marker ${of} ${along > 0.6 ? 'late' : ''}`, h('span', {}, `${of} ${version}`));
    marker.style.left = `${100 * along}%`;
    return marker;
  });
  const plot = h('div', { class: 'plot', onmouseleave: () => (readout.hidden = true) }, bars, markers, readout);
  plot.style.gridTemplateColumns = `repeat(${slots}, minmax(0, 1fr))`;
  return h(
    'div',
    'chart',
    h(
      'div',
      'axis',
      [top, top / 2, 0].map((mark) => h('span', {}, number(mark))),
    ),
    plot,
  );
}

/**
 * @param {number[]} counts
 * @param {string} series
 */
export function sparkline(counts, series) {
  const [most, slots] = [Math.max(...counts), Math.max(counts.length, FEWEST_SLOTS)];
  const bars = counts.map((count, x) => {
    const height = Math.max(8, (100 * count) / most);
    return count > 0 && svg('rect', { x, y: 100 - height, width: 0.8, height });
  });
  const frame = { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: 'none', 'aria-hidden': 'true' };
  return svg('svg', { class: `sparkline ${series}`, ...frame }, bars);
}
